// The warning for a machine that expects its image to be written, as Metal3's operator would write it.

import type { BareMetalHost } from "../api/host.ts";
import type { Metal3MachineSpec } from "../api/machine.ts";
import { selects } from "../api/selector.ts";

const MOST_NAMED = 3;

/** Continues a sentence that begins with the image. `driven` are the built-in driver's hosts in its namespace. */
export function diskImageWarning(spec: Metal3MachineSpec, driven: readonly BareMetalHost[]): string | undefined {
  const { image, customDeploy, hostSelector } = spec;
  if (!image || image.diskFormat === "live-iso" || customDeploy) return undefined;
  const names = driven.flatMap(({ metadata }) => (selects(hostSelector, metadata.labels) ? [metadata.name] : []));
  if (names.length === 0) return undefined;
  const hosts = names.slice(0, MOST_NAMED).join(", ") + (names.length > MOST_NAMED ? " and others" : "");
  return (
    `is a disk image, which the built-in driver does not write. It boots ${hosts} from the network, and without a PXE ` +
    "installer a host starts what is on its disk. Set customDeploy if the site installs, or use a live-iso"
  );
}
