import { Registry } from "@ironherd/core";
import aws from "@ironherd/provider-aws";
import baremetal from "@ironherd/provider-baremetal";
import kubeadm from "@ironherd/provider-kubeadm";
import openstack from "@ironherd/provider-openstack";
import { needs } from "@ironherd/tools";
import fc from "fast-check";
import { expect, test } from "vitest";
import { validateSpec } from "../../../packages/core/src/api/validate.ts";
import { arbitraryOf, upstreamCrd } from "../support/from-schema.ts";

/** Upstream's webhooks, or the expressions in its CRDs, have these rules too. */
const UPSTREAM_RULES = [
  /bootstrap needs a configRef or a dataSecretName/,
  /elector.matchExpressions needs values/,
  /selector does not match spec.template.metadata.labels/,
  /drain.order goes only with the behavior Drain/,
  /(clusterSelector|spec.addresses|deviceName|pool.name|claim.name) (must not be empty|is required)/,
  /jsonPatches needs exactly one of value/,
  /prefix must be at most 32/,
  /secondaryControlPlaneLoadBalancer.(name is required|scheme must differ|loadBalancerType must be)/,
  /dynamicHostAllocation needs tenancy host|tenancy must be host with hostID/,
  /capacityReservationId (is required with marketType CapacityBlock|cannot go with spot)/,
  /(spotMarketOptions|mixedInstancesPolicy|secureSecretsBackend) cannot go with/,
  /ignition.(proxy|tls) (is for fetching from S3|needs ignition.version 3.1)/,
  /maxHealthyPercentage needs a minHealthyPercentage|lifecycleHooks needs both roleARN/,
  /bastion needs a spec|cannot be false beside bastion.floatingIP/,
  /takes only one of remoteGroupID|needs the field that its type names|needs either a name or "from: Machine"/,
  /image is required, unless customDeploy is set/,
  /needs format: ignition|cannot go with format: ignition|must be gpt for Ignition|needs either layout or diskLayout/,
  /takes (content or contentFrom|passwd or passwdFrom), not both/,
  /replicas must be (at least 1|odd)|certificatesExpiryDays must be less than/,
];

/** Values that Ironherd refuses by their field's name, and that upstream admits. docs/reference.md lists them. */
const UNSUPPORTED_VALUES = [
  /(loadBalancerType|healthCheckProtocol) must be one of/,
  // A required setting is left out, or a reference names nothing.
  /(region|availabilityZone|Data.name|dataTemplate.name|parameters.value|managedSubnets) (is required|must be a region)/,
  /needs (either )?an id or|(values|flavor.id|filter.\w+) must not be empty|Data.name must be the name of an object/,
  /placementGroupPartition needs placementGroupName|apiServer needs a balancer|pools needs a start or a subnet/,
  /mounts needs a device and a mount point|subnets.cidrBlock must be an IPv4 block/,
  // Two settings contradict each other.
  /maxSize must be at least minSize|managedSubnets builds a network|floatingIP is set while floating IPs are turned off/,
  /etcd must be local or external|discovery takes a bootstrapToken or a file/,
  /Ref.kind must not be a template in a MachinePool|providerID names one instance/,
];

needs("shared")("random specs from upstream's CRDs", () => {
  test("are accepted, or refused by an unsupported field's name or by a listed rule", { timeout: 120_000 }, () => {
    const rules = [/is not implemented/, ...UPSTREAM_RULES, ...UNSUPPORTED_VALUES];
    const [unexplained, unused] = [new Map(), new Set(rules)];
    for (const kind of new Registry([aws, openstack, baremetal, kubeadm]).kinds) {
      const version = upstreamCrd(kind)?.spec.versions.find(({ name }) => name === kind.version);
      if (!version) continue;
      for (const spec of fc.sample(arbitraryOf(version.schema.openAPIV3Schema.properties.spec), {
        seed: 22,
        numRuns: 1_500,
      })) {
        const { problems } = validateSpec(kind, { metadata: { namespace: "default", name: "default" }, spec });
        for (const { path, message } of problems.filter(({ warning }) => !warning)) {
          const error = `${path.filter((step) => typeof step === "string").join(".")} ${message}`;
          const rule = rules.find((one) => one.test(error));
          if (rule) unused.delete(rule);
          else unexplained.set(error, `${kind.kind} ${error} ${JSON.stringify(spec)}`);
        }
      }
    }
    expect([[...unexplained.values()], [...unused]]).toEqual([[], []]);
  });
});
