import { type AfterApply, defineHooks, isDeleting, type KubeObject } from "@ironherd/core/provider";
import { BareMetalHost } from "../api/host.ts";
import { Metal3Machine, Metal3MachineTemplate } from "../api/machine.ts";
import { HostAnnotation } from "../api/names.ts";
import { selects } from "../api/selector.ts";
import { hasAnnotation } from "../hosts/facts.ts";
import { diskImageProblems } from "./disk-image.ts";

/** A host that has yet to register counts, since it may have come with the same input. */
const mayBeClaimed = (host: BareMetalHost) =>
  !host.spec.consumerRef &&
  !host.spec.externallyProvisioned &&
  !isDeleting(host) &&
  ![HostAnnotation.detached, HostAnnotation.unhealthy].some((name) => hasAnnotation(host, name));

async function freeHostsFor({ metadata: { namespace } }: KubeObject, spec: unknown, list: AfterApply["list"]) {
  const { hostSelector } = Metal3Machine.spec.safeParse(spec).data ?? {};
  const hosts = await list(BareMetalHost, { namespace });
  return hosts.flatMap((host) =>
    mayBeClaimed(host) && selects(hostSelector, host.metadata.labels) ? host.metadata.name : [],
  );
}

export const machineHooks = [
  defineHooks(Metal3Machine, {
    freeHosts: (object, list) => freeHostsFor(object, object.spec, list),
    apply: { problems: (object, applied) => diskImageProblems(["spec"], object, object.spec, applied) },
  }),
  defineHooks(Metal3MachineTemplate, {
    freeHosts: (object, list) => freeHostsFor(object, object.spec.template.spec, list),
    apply: {
      problems: (object, applied) =>
        diskImageProblems(["spec", "template", "spec"], object, object.spec.template.spec, applied),
    },
  }),
];
