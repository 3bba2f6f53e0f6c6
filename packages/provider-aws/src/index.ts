import { defineProvider, type MachineContext } from "@ironherd/core";
import { AWSCluster, AWSMachine, AWSMachineTemplate } from "./kinds.ts";
import type { Launch } from "./launch.ts";

export { AWSCluster, type AWSClusterSpec, AWSMachine, type AWSMachineSpec, AWSMachineTemplate } from "./kinds.ts";

/** The SDK takes over half a second to load, which commands that never call AWS should not pay. */
const machines = () => import("./machines.ts");

export default defineProvider({
  name: "aws",
  description: "EC2 instances in a network that someone else manages.",
  kinds: [AWSCluster, AWSMachine, AWSMachineTemplate],
  templates: { default: new URL("../templates/default.yaml", import.meta.url) },
  machine: {
    kind: AWSMachine,
    connect: async (context: MachineContext<Launch>) => (await machines()).connect(context),
    list: async (context, of) => (await machines()).list(context, of),
    capacity: async (spec, context) => (await machines()).capacity(spec, context),
  },
  move: { ambient: ({ kind }) => (kind === AWSCluster.kind ? "AWS credentials" : undefined) },
});
