import { styleText } from "node:util";
import type { TreeNode } from "@ironherd/core/engine";
import { printable } from "./data.ts";

const STYLES = {
  ready: { symbol: "✔", colour: "green" },
  waiting: { symbol: "◌", colour: "yellow" },
  deleting: { symbol: "✖", colour: "red" },
  paused: { symbol: "‖", colour: "cyan" },
} as const;

const MOST_UNGROUPED = 8;

/** A large pool's Machines, one line for all that are in the same state for the same kind of reason. */
function group(children: readonly TreeNode[]): TreeNode[] {
  if (children.length <= MOST_UNGROUPED) return [...children];
  const groups = new Map<unknown, TreeNode[]>();
  for (const child of children) {
    const { kind, name, state, summary, reason = "", detail = name } = child;
    const key =
      kind === "Machine" ? [state, summary, reason.replaceAll(detail, "").replaceAll(name, "")].join() : child;
    groups.set(key, [...(groups.get(key) ?? []), child]);
  }
  return [...groups.values()].map(([first, ...alike]) =>
    alike.length === 0 ? first! : { ...first!, name: `${first!.name} and ${alike.length} more`, detail: undefined },
  );
}

interface Row {
  branch: string;
  node: TreeNode;
}

function rowsOf(node: TreeNode, grouped: boolean, branch = "", indent = ""): Row[] {
  const children = grouped ? group(node.children) : node.children;
  return [
    { branch, node },
    ...children.flatMap((child, index) => {
      const last = index === children.length - 1;
      return rowsOf(child, grouped, indent + (last ? "└─" : "├─"), indent + (last ? "  " : "│ "));
    }),
  ];
}

export function renderTree(
  tree: TreeNode,
  { stream, grouped }: { stream: NodeJS.WriteStream; grouped: boolean },
): string {
  const paint = (style: Parameters<typeof styleText>[0], text: string) =>
    text && stream.isTTY && stream.hasColors() ? styleText(style, text) : text;
  const rows = rowsOf(tree, grouped).map(({ branch, node }) => ({ branch, node, title: `${node.kind}/${node.name}` }));
  const titleWidth = Math.max(...rows.map(({ branch, title }) => branch.length + title.length));
  const summaryWidth = Math.max(...rows.map(({ node }) => node.summary.length));
  return rows
    .map(({ branch, title, node: { state, summary, reason, detail = "" } }) => {
      const { symbol, colour } = STYLES[state];
      const remark = reason ? paint(colour, printable(reason)) : paint("dim", printable(detail));
      return `${branch}${paint(colour, symbol)} ${title.padEnd(titleWidth - branch.length)}  ${summary.padEnd(summaryWidth)}  ${remark}`.trimEnd();
    })
    .join("\n");
}
