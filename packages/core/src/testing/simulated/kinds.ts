import * as z from "zod";
import {
  defineInfraCluster,
  defineInfraMachine,
  defineInfraPool,
  defineTemplate,
} from "../../sdk/kinds/infrastructure.ts";

export const SimulatedCluster = defineInfraCluster({
  version: "v1alpha1",
  kind: "SimulatedCluster",
  description: "A pretend network and API server. Nothing real is created.",
  spec: z.object({
    directory: z.string().optional().describe("The folder that holds the pretend cloud. Filled in when absent."),
    zones: z.array(z.string().min(1)).max(16).default(["zone-a", "zone-b", "zone-c"]).describe("Its failure domains."),
  }),
  immutable: ["directory"],
});

export const SimulatedMachine = defineInfraMachine({
  version: "v1alpha1",
  kind: "SimulatedMachine",
  description: "A pretend server, whose pretend Node is Ready at once. Nothing real is created.",
  spec: z.object({
    cpus: z.int().min(1).max(1_024).default(2),
    memoryGiB: z.int().min(1).max(65_536).default(4),
  }),
});

export const SimulatedMachineTemplate = defineTemplate(SimulatedMachine);

export const SimulatedMachinePool = defineInfraPool({
  version: "v1alpha1",
  kind: "SimulatedMachinePool",
  description: "A pretend group of servers, for a MachinePool. Nothing real is created.",
  spec: (SimulatedMachine.spec as z.ZodObject).pick({ cpus: true, memoryGiB: true }),
});
