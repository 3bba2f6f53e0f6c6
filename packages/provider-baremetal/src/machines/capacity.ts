// What a template's machines would offer, for cluster-autoscaler. The engine asks once for each version of a template,
// and hosts come and go, so this follows them itself.

import { defineController, done, isStoreError, refusalOf } from "@ironherd/core/provider";
import { BareMetalHost } from "../api/host.ts";
import { type Metal3MachineSpec, Metal3MachineTemplate } from "../api/machine.ts";
import { selects } from "../api/selector.ts";
import { ALL, everyHost } from "../hosts/facts.ts";

const ARCHITECTURES = new Map([
  ["x86_64", "amd64"],
  ["aarch64", "arm64"],
]);

/** The least of those that have an inventory, since a machine may get any of them. */
function offeredBy(hosts: readonly BareMetalHost[]) {
  const known = hosts.flatMap(({ spec, status }) => {
    const { cpu, ramMebibytes: memory } = status?.hardware ?? {};
    return cpu?.count && memory ? [{ cpus: cpu.count, memory, architecture: cpu.arch ?? spec.architecture }] : [];
  });
  if (known.length === 0) return { capacity: undefined, nodeInfo: undefined };
  const least = (resource: "cpus" | "memory") => Math.min(...known.map((host) => host[resource]));
  const [architecture, ...others] = new Set(known.map((host) => ARCHITECTURES.get(host.architecture ?? "")));
  return {
    capacity: { cpu: String(least("cpus")), memory: `${least("memory")}Mi` },
    nodeInfo: architecture && others.length === 0 ? { architecture, operatingSystem: "linux" } : undefined,
  };
}

export const capacityController = () =>
  defineController({
    name: "metal3machinetemplate",
    for: Metal3MachineTemplate,
    pause: "skip",
    restMs: 1_000,
    // Metal3's own CRD gives templates no status.
    state: () => ({ statusless: false }),
    async reconcile(template, { objects, cluster, state }) {
      const { namespace } = template.metadata;
      if (state.statusless || !cluster || cluster.deleting || refusalOf(Metal3MachineTemplate, template)) return done;

      const { hostSelector } = template.spec.template.spec as Metal3MachineSpec;
      const hosts = await objects.select(BareMetalHost, everyHost, { namespace, name: ALL });
      const offered = offeredBy(hosts.filter(({ metadata }) => selects(hostSelector, metadata.labels)));
      if (!offered.capacity && !template.status?.capacity) return done;
      await objects
        .setStatus(Metal3MachineTemplate, template, { ...template.status, ...offered })
        .catch((error: unknown) => {
          if (!isStoreError(error, "NotFound")) throw error;
          state.statusless = true;
        });
      return done;
    },
  });
