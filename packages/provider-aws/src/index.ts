import { definePoolActuator, defineProvider, type MachineContext, type PoolContext } from "@ironherd/core/provider";
import { AWSCluster } from "./api/cluster.ts";
import { AWSClusterControllerIdentity, AWSClusterRoleIdentity, AWSClusterStaticIdentity } from "./api/identities.ts";
import { AWSMachine, AWSMachineTemplate } from "./api/machine.ts";
import { AWSMachinePool, limitsOf, ROLLING_FIELDS } from "./api/pool.ts";
import { move } from "./api/references.ts";
import type { Launch } from "./machine/launch.ts";
import { platform } from "./platform.ts";
import type { PoolLocation } from "./pool/scope.ts";

export { AWSCluster, type AWSClusterSpec } from "./api/cluster.ts";
export { AWSClusterControllerIdentity, AWSClusterRoleIdentity, AWSClusterStaticIdentity } from "./api/identities.ts";
export { AWSMachine, type AWSMachineSpec, AWSMachineTemplate } from "./api/machine.ts";

export { AWSMachinePool, type AWSMachinePoolSpec } from "./api/pool.ts";

// Every command loads this file, and most never call AWS.
const machines = () => import("./machine/driver.ts");
const fleet = () => import("./machine/fleet.ts");
const clusters = () => import("./cluster/driver.ts");
const pools = () => import("./pool/driver.ts");
const tagged = () => import("./tagged-resources.ts");
const plans = () => import("./cluster/plan.ts");
const checks = () => import("./doctor.ts");

const template = (name: string) => new URL(`../templates/${name}.yaml`, import.meta.url);

export default defineProvider({
  name: "aws",
  description: "EC2 instances, with the VPC and load balancer of their cluster.",
  kinds: [
    AWSCluster,
    AWSMachine,
    AWSMachineTemplate,
    AWSMachinePool,
    AWSClusterControllerIdentity,
    AWSClusterRoleIdentity,
    AWSClusterStaticIdentity,
  ],
  replaces: [
    { name: "aws", type: "InfrastructureProvider", version: "v2.13.0", lease: "controller-leader-elect-capa" },
  ],
  interceptsWrites: true,
  templates: { default: template("default"), "own-network": template("own-network") },
  machine: {
    kind: AWSMachine,
    hasConsoleLog: true,
    inPlaceFields: ["additionalSecurityGroups", "additionalTags", "securityGroupOverrides"],
    connect: async (context: MachineContext<Launch>) => (await machines()).connect(context),
    list: async (context, of) => (await fleet()).list(context, of),
    capacity: async (spec, context) => (await fleet()).capacity(spec, context),
  },
  cluster: {
    kind: AWSCluster,
    recordedFields: ["network.vpc.id", "network.subnets"],
    connect: async (context) => (await clusters()).connect(context),
    plan: async (edit) => (await plans()).plan(edit),
    list: async (context) => (await tagged()).listTagged(context),
  },
  pool: definePoolActuator({
    kind: AWSMachinePool,
    rollingFields: ROLLING_FIELDS,
    limits: limitsOf,
    connect: async (context: PoolContext<PoolLocation>) => (await pools()).connect(context),
  }),
  move,
  platform,
  async *doctor(context) {
    yield* (await checks()).doctor(context);
  },
});
