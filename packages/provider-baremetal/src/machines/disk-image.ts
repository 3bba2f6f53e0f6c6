// The warning for a machine that expects its image to be written, as Metal3's operator would write it.

import { type AfterApply, type KubeObject, type Problem } from "@ironherd/core/provider";
import type { BareMetalHost } from "../api/host.ts";
import { Metal3Machine, type Metal3MachineSpec } from "../api/machine.ts";
import { selects } from "../api/selector.ts";
import { hostsToDrive } from "../hosts/ownership.ts";

const MOST_NAMED = 3;

const expectsWriting = ({ image, customDeploy }: Metal3MachineSpec) =>
  image !== undefined && image.diskFormat !== "live-iso" && !customDeploy;

/** Continues a sentence that begins with the image. `driven` are the built-in driver's hosts in its namespace. */
export function diskImageWarning(spec: Metal3MachineSpec, driven: readonly BareMetalHost[]): string | undefined {
  if (!expectsWriting(spec)) return undefined;
  const names = driven.flatMap(({ metadata }) => (selects(spec.hostSelector, metadata.labels) ? [metadata.name] : []));
  if (names.length === 0) return undefined;
  const hosts = names.slice(0, MOST_NAMED).join(", ") + (names.length > MOST_NAMED ? " and others" : "");
  return (
    `is a disk image, which the built-in driver does not write. It boots ${hosts} from the network, and without a PXE ` +
    "installer a host starts what is on its disk. Set customDeploy if the site installs, or use a live-iso"
  );
}

export async function diskImageProblems(
  path: string[],
  { metadata }: KubeObject,
  written: unknown,
  applied: AfterApply,
): Promise<Problem[]> {
  const spec = Metal3Machine.spec.safeParse(written).data;
  const message =
    spec && expectsWriting(spec) && diskImageWarning(spec, await hostsToDrive(applied, metadata.namespace));
  return message ? [{ path: [...path, "image"], message, warning: true }] : [];
}
