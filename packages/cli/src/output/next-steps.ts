import type { TreeNode } from "@ironherd/core/engine";
import type { ObjectRef } from "@ironherd/core/provider";
import type { GlobalOptions } from "../context.ts";

export const quoted = (word: string) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`);

/** Commands that work as they are printed, in the place where this one ran. */
export function nextSteps(
  options: GlobalOptions,
  cluster: ObjectRef,
  tree: TreeNode,
  defaultNamespace: string,
): string {
  const { state, kubeconfig, context, provider = [] } = options;
  const namespace = cluster.namespace === defaultNamespace ? undefined : cluster.namespace;
  const flags = [
    ...Object.entries({ state, kubeconfig, context, namespace }),
    ...provider.map((name) => ["provider", name]),
  ]
    .map(([flag, value]) => (value === undefined ? "" : ` --${flag} ${quoted(value)}`))
    .join("");
  const pool = tree.children.find(({ kind }) => kind === "MachineDeployment" || kind === "NodePool");
  const commands = [
    tree.kind === "HostedCluster" ? "get nodepools" : "get machines",
    `describe cluster ${cluster.name}`,
    ...(pool ? [`scale ${pool.kind.toLowerCase()}/${pool.name} --replicas ${pool.children.length + 2}`] : []),
    // Nobody should be handed a command that deletes real machines unasked.
    ...(tree.children.some(({ kind }) => kind === "SimulatedCluster") ? [`delete cluster ${cluster.name} --yes`] : []),
  ];
  const program = process.env.npm_command ? "npx ironherd" : "ironherd";
  return ["", "Try next:", ...commands.map((command) => `  ${program} ${command}${flags}`)].join("\n");
}
