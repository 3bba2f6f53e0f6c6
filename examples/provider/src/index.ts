import { defineProvider, defineTemplate } from "@ironherd/core/provider";
import { AcmeCluster, cluster } from "./cluster.js";
import { AcmeMachine, machine } from "./machine.js";

export default defineProvider({
  name: "acme",
  description: "Servers on Acme, behind a balancer.",
  kinds: [AcmeCluster, AcmeMachine, defineTemplate(AcmeMachine)],
  templates: { default: new URL("../templates/cluster.yaml", import.meta.url) },
  cluster,
  machine,
});
