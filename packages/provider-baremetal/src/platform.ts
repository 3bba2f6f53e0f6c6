import { definePlatform } from "@ironherd/core/provider";
import { clusterSpec, imageProblems, machineSpec } from "./api/machine.ts";

/** Bootstrap data is the NodePool's to give. */
const poolSettings = machineSpec.omit({ userData: true }).superRefine((settings, context) => {
  for (const { path, message } of imageProblems(settings))
    context.addIssue({ code: "custom", path: path.slice(1), message });
});

export const platform = definePlatform({
  type: "BareMetal",
  field: "bareMetal",
  clusterSettings: clusterSpec.pick({ cloudProviderEnabled: true }),
  poolSettings,
  infraCluster: (settings) => settings,
  machine: ({ failureDomain, ...spec }) => ({ spec, failureDomain }),
  starter: { cluster: {}, pool: { image: { url: "${IMAGE_URL}", diskFormat: "live-iso" } } },
});
