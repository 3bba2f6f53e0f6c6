import { defineHooks, defineProvider, type MachineContext } from "@ironherd/core/provider";
import { OpenStackCluster, OpenStackClusterIdentity } from "./api/cluster.ts";
import { OpenStackFloatingIPPool } from "./api/floating-ip-pool.ts";
import { OpenStackMachine, OpenStackMachineTemplate, OpenStackServer } from "./api/machine.ts";
import { referencesOf } from "./api/needs.ts";
import { floatingIPControllers } from "./floating-ips/controllers.ts";
import { OrcImage } from "./image.ts";
import type { Launch } from "./machine/launch.ts";
import { platform } from "./platform.ts";

export { OpenStackCluster, OpenStackClusterIdentity, type OpenStackClusterSpec } from "./api/cluster.ts";
export { OpenStackMachine, type OpenStackMachineSpec, OpenStackMachineTemplate } from "./api/machine.ts";

export { OpenStackFloatingIPPool };

// Commands that never call OpenStack should not pay for loading its client.
const machines = () => import("./machine/driver.ts");
const plans = () => import("./cluster/plan.ts");
const checks = () => import("./doctor.ts");
const clusters = () => import("./cluster/driver.ts");

export default defineProvider({
  name: "openstack",
  description: "Nova servers, with their network, security groups and balancer.",
  kinds: [
    OpenStackCluster,
    OpenStackClusterIdentity,
    OpenStackMachine,
    OpenStackMachineTemplate,
    OpenStackServer,
    OpenStackFloatingIPPool,
  ],
  replaces: [
    { name: "openstack", type: "InfrastructureProvider", version: "v0.15.0", lease: "controller-leader-election-capo" },
  ],
  interceptsWrites: true,
  reads: [OrcImage],
  templates: {
    default: new URL("../templates/default.yaml", import.meta.url),
    "without-lb": new URL("../templates/without-lb.yaml", import.meta.url),
  },
  machine: {
    kind: OpenStackMachine,
    hasConsoleLog: true,
    inPlaceFields: [],
    connect: async (context: MachineContext<Launch>) => (await machines()).connect(context),
    list: async (context, of) => (await machines()).list(context, of),
    capacity: async (spec, context) => (await machines()).capacity(spec, context),
    inheritedID: async (object, objects) => (await machines()).inheritedID(object, objects),
  },
  cluster: {
    kind: OpenStackCluster,
    connect: async (context) => (await clusters()).connect(context),
    plan: async (edit) => (await plans()).plan(edit),
    list: async (context) => (await clusters()).list(context),
  },
  move: { references: referencesOf, holders: [OpenStackFloatingIPPool] },
  hooks: [defineHooks(OpenStackFloatingIPPool, { move: { withNamespace: true, indivisible: true } })],
  controllers: floatingIPControllers,
  platform,
  async *doctor(context) {
    yield* (await checks()).doctor(context);
  },
});
