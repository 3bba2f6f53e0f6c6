// The provider under the real engine, against moto behind the proxy that adds AWS's stricter ways.

import { Cluster, conditionOf, Machine, MachineDeployment, Registry } from "@ironherd/core";
import provider, { AWSCluster, AWSMachine } from "@ironherd/provider-aws";
import { startMoto, startStrictAws } from "@ironherd/tools";
import { afterAll, beforeAll, expect, onTestFinished, vi } from "vitest";
import { awsCluster, BRISK, isWrite } from "../../../../tools/test/support/aws.ts";
import { callEc2, callElb, membersOf } from "../../../../tools/test/support/capa.ts";
import { fastClock, intercepted, newFleet } from "../../../core/test/support/fleet.ts";

export const INFRA = "infrastructure.cluster.x-k8s.io";

export const tagsOf = ({ Tags = [] }) => Object.fromEntries(Tags.map(({ Key, Value }) => [Key, Value]));
export const tagList = (tags) => Object.entries(tags).map(([Key, Value]) => ({ Key, Value }));
export const by = (Name, ...Values) => ({ Filters: [{ Name, Values }] });

/** The cluster "demo", whose network is the engine's to make, with a worker and a control-plane Machine. */
export function managedCluster(spec = {}, { namespace = "default", machines = true } = {}) {
  const network = { subnets: [{}] };
  const machine = { ami: undefined, subnet: undefined, cloudInit: undefined };
  const { cluster, infra, template, deployment, bootstrap } = awsCluster({
    name: "demo",
    namespace,
    network,
    replicas: 1,
    machine,
  });
  const managed = { ...infra, metadata: cluster.metadata, spec: { region: "us-east-1", ...spec }, status: undefined };
  if (!machines) return { cluster, infra: managed };
  const ofMachine = Object.assign(deployment.spec.template.spec, { version: "v1.34.0" });
  const metadata = { name: "head", namespace };
  const head = {
    ...deployment,
    kind: "Machine",
    metadata: { ...metadata, labels: { "cluster.x-k8s.io/control-plane": "" } },
    spec: { ...ofMachine, infrastructureRef: { apiGroup: INFRA, kind: "AWSMachine", name: "head" } },
  };
  const headInfra = { ...template, kind: "AWSMachine", metadata, spec: template.spec.template.spec };
  return { cluster, infra: managed, template, deployment, bootstrap, head, headInfra };
}

export const zones = (availabilityZoneUsageLimit, vpc = {}) => ({
  network: { vpc: { availabilityZoneUsageLimit, ...vpc } },
});

const rulesOf = ({ IpPermissions }, names) =>
  IpPermissions.flatMap(({ IpProtocol, FromPort, IpRanges = [], Ipv6Ranges = [], UserIdGroupPairs = [] }) =>
    [...IpRanges, ...Ipv6Ranges, ...UserIdGroupPairs].map(
      ({ CidrIp, CidrIpv6, GroupId }) =>
        `${IpProtocol === "tcp" ? FromPort : `protocol ${IpProtocol}`} from ${CidrIp ?? CidrIpv6 ?? names[GroupId]}`,
    ),
  ).sort();

/** One moto for the file. The result gives each test a proxy and a store of its own. */
export function sharedAccount() {
  let moto;
  beforeAll(async () => void (moto = await startMoto()));
  afterAll(() => moto?.stop());

  return async ({ speed = 4, env = {}, store = undefined, providers = [], rateLimits = false } = {}) => {
    const aws = await startStrictAws(moto, { rateLimits });
    onTestFinished(() => (vi.unstubAllEnvs(), aws.stop()));
    const settings = { ...aws.env, ...BRISK, IRONHERD_AWS_CALLS_PER_SECOND: "1000", ...env };
    for (const [name, value] of Object.entries(settings)) vi.stubEnv(name, value);
    const fleet = await newFleet({ providers: [provider, ...providers], clock: fastClock(speed), store });
    const infra = (namespace = "default") => fleet.store.get(AWSCluster, { namespace, name: "demo" });
    const ready = async (namespace?) => conditionOf(await infra(namespace), "Ready");
    return {
      ...fleet,
      moto,
      aws,
      infra,
      ready,
      ec2: (action, input = {}) => callEc2(moto, action, input),
      declare: (manifest) => fleet.apply(...Object.values(manifest)),
      sent: (wanted) => aws.calls.filter(({ action }) => action === wanted).map(({ params }) => params),
      writes: (from = 0) =>
        aws.calls
          .slice(from)
          .map(({ action }) => action)
          .filter(isWrite),
      verdict: async () => conditionOf((await fleet.list(AWSMachine))[0], "Ready"),

      /** Waits until the AWSCluster and this many machines are ready. */
      async built(machines = 0, namespace?, patience?) {
        const state = async () => {
          const machineVerdicts = (await fleet.list(AWSMachine)).map((one) => conditionOf(one, "Ready"));
          return [await ready(namespace), ...machineVerdicts].map((verdict) => verdict?.message || verdict?.reason);
        };
        await expect.poll(state, patience).toEqual(["Provisioned", ...Array(machines).fill("InstanceRunning")]);
        return infra(namespace);
      },

      async destroy(namespace = "default", patience?) {
        const ref = { namespace, name: "demo" };
        await fleet.store.delete(Cluster, ref);
        const left = async () => (await fleet.store.get(Cluster, ref)) && ((await ready(namespace)) ?? "the Cluster");
        await expect.poll(left, patience).toBeUndefined();
      },

      /** Another Machine and AWSMachine like "head". */
      controlPlaneMachine(name, metadata = {}) {
        const { head, headInfra } = managedCluster();
        const spec = { ...head.spec, infrastructureRef: { ...head.spec.infrastructureRef, name } };
        return [
          { ...head, metadata: { ...head.metadata, name, ...metadata }, spec },
          { ...headInfra, metadata: { ...headInfra.metadata, name } },
        ];
      },

      /** Deletes the balancers that earlier tests have left. */
      async freeBalancerNames() {
        for (const [api, field] of Object.entries({ elb: "LoadBalancerName", elbv2: "LoadBalancerArn" }))
          for (const id of (await callElb(moto, api, "DescribeLoadBalancers"))(field))
            await callElb(moto, api, "DeleteLoadBalancer", { [field]: id });
      },

      members: async () => membersOf(moto, (await infra()).status.networkStatus.apiServerElb),

      /** The rules of a role's security group, as "6443 from node". */
      async rules(role) {
        const { securityGroups } = (await infra()).status.networkStatus;
        const names = Object.fromEntries(Object.entries(securityGroups).map(([name, { id }]) => [id, name]));
        const { SecurityGroups } = await callEc2(moto, "DescribeSecurityGroups", {
          GroupIds: [securityGroups[role].id],
        });
        return rulesOf(SecurityGroups[0], names);
      },

      /** As its kubelet and the Machine's controller would. */
      join: (name) =>
        fleet.store.patch(
          Machine,
          { namespace: "default", name },
          { status: { nodeRef: { name } } },
          { subresource: "status" },
        ),

      scale: (replicas) => fleet.patch(MachineDeployment, "demo-workers", { spec: { replicas } }),

      /** What the provider's actuators are given, for calling them without a manager. */
      context() {
        const host = { env: process.env, clock: fleet.clock, once: (make) => (host.made ??= make(host)) };
        onTestFinished(() => host.made?.close());
        return { host, objects: fleet.store, signal: new AbortController().signal };
      },

      /** A manager whose provider is given `host.intercept`. */
      dryManager() {
        const writes = [];
        const host = { env: process.env, clock: fleet.clock, intercept: (write) => writes.push(write) };
        host.once = (make) => (host.made ??= make(host));
        const dry = (actuator) => ({ ...actuator, connect: (context) => actuator.connect({ ...context, host }) });
        const registry = new Registry([
          { ...provider, machine: dry(provider.machine), cluster: dry(provider.cluster) },
        ]);
        const manager = fleet.manage({ registry });
        return { writes, stop: () => manager.stop().then(() => host.made?.close()) };
      },

      /** A manager whose `kill` is as sudden as `kill -9`: nothing that it does afterwards reaches the store. */
      mortalManager(afterWrite = async (_object, _subresource) => {}) {
        let dead = false;
        async function guard(write, type, ...rest) {
          if (dead && type.kind !== "Lease") throw new Error("killed");
          const object = await write(type, ...rest);
          await afterWrite(object, rest[2]?.subresource);
          return object;
        }
        const manager = fleet.manage({
          store: intercepted(fleet.store, { create: guard, patch: guard, delete: guard }),
        });
        return Object.assign(manager, { kill: () => ((dead = true), manager.stop()) });
      },
    };
  };
}

/** How many of each kind have come since `before`. */
export function added(before, after) {
  const counts = {};
  for (const [kind] of after.filter((line) => !before.includes(line)).map((line) => line.split(" ")))
    counts[kind] = (counts[kind] ?? 0) + 1;
  return counts;
}
