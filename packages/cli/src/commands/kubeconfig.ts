import { type HostedCluster, Secret, secretBytes } from "@ironherd/core/provider";
import { parse } from "yaml";
import { type GlobalOptions, CommandContext } from "../context.ts";
import { printData } from "../output/data.ts";

export default async function kubeconfig(options: GlobalOptions, cluster: string): Promise<void> {
  await CommandContext.with(options, async (context) => {
    const { object } = await context.findCluster(cluster);
    const namespace = (object as HostedCluster).status?.targetNamespace ?? context.namespace;
    const name = `${cluster}-kubeconfig`;
    const secret = await context.store.get(Secret, { namespace, name });
    const text = secretBytes(secret, "value")?.toString();
    if (text === undefined) {
      const lack = secret ? 'has no key "value"' : "does not exist";
      throw new Error(
        `the Secret ${name} ${lack}; "describe cluster ${cluster}" shows what the control plane waits for`,
      );
    }
    if (options.output === "json") await printData(parse(text, { prettyErrors: false }), "json");
    else process.stdout.write(text);
  });
}
