import type { TreeNode } from "@ironherd/core/engine";
import { printable } from "./data.ts";

const FILLS = { ready: "#d1f0d6", waiting: "#fdf0c2", deleting: "#f8d3d3", paused: "#d3e8f8" };

/** A reason comes from a cloud or a cluster, and must stay text. */
const escaped = (text: string) => printable(text).replaceAll(/["#&<>`%]/g, (sign) => `#${sign.charCodeAt(0)};`);

export function renderMermaid(tree: TreeNode): string {
  const lines = ["flowchart LR"];
  let serial = 0;
  const draw = ({ kind, name, state, summary, reason, children }: TreeNode, parent?: string) => {
    const id = `n${serial++}`;
    const label = [`${kind}/${name}`, summary, reason].flatMap((line) => (line ? escaped(line) : [])).join("<br>");
    lines.push(`  ${parent ? `${parent} --> ` : ""}${id}["${label}"]:::${state}`);
    for (const child of children) draw(child, id);
  };
  draw(tree);
  return [
    ...lines,
    ...Object.entries(FILLS).map(([state, fill]) => `  classDef ${state} fill:${fill},color:#000`),
  ].join("\n");
}
