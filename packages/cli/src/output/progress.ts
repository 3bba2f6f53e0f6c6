// A live tree on a terminal, and plain lines elsewhere.

import { clusterTree, type Progress, type TreeNode } from "@ironherd/core/engine";
import { type Logger } from "@ironherd/core/provider";
import { createLogUpdate } from "log-update";
import { note, printable } from "./data.ts";
import { renderTree } from "./tree.ts";

interface Screen {
  show(trees: TreeNode[]): void;
  /** Prints a line that is not redrawn. */
  say(line: string): void;
  end(): void;
}

function liveScreen(): Screen {
  const update = createLogUpdate(process.stderr, { showCursor: true });
  let frame = "";
  return {
    show(trees) {
      frame = trees.map((tree) => renderTree(tree, { stream: process.stderr, grouped: true })).join("\n");
      update(frame);
    },
    say(line) {
      update.clear();
      note(line);
      update(frame);
    },
    end: () => update.clear(),
  };
}

const flatten = (node: TreeNode, above = ""): [string, TreeNode][] => {
  const key = `${above}/${node.kind}/${node.name}`;
  return [[key, node], ...node.children.flatMap((child) => flatten(child, key))];
};

function plainScreen(): Screen {
  let shown: Map<string, { title: string; line: string }> | undefined;
  return {
    show(trees) {
      const nodes = trees.flatMap((tree, index) => flatten(tree, String(index)));
      const current = new Map<string, { title: string; line: string }>();
      for (const [key, { kind, name, summary, reason, state }] of nodes) {
        const title = `${kind}/${name}`;
        const line = `${title}: ${summary}${reason ? ` (${printable(reason)})` : ""}`;
        if (shown ? shown.get(key)?.line !== line : state !== "ready") note(line);
        current.set(key, { title, line });
      }
      for (const [key, { title }] of shown ?? []) if (!current.has(key)) note(`${title}: gone`);
      shown = current;
    },
    say: note,
    end: () => {},
  };
}

export function progressDisplay() {
  const screen = process.stderr.isTTY && process.env.TERM !== "dumb" ? liveScreen() : plainScreen();
  const said = new Set<string>();
  const sayOnce = (line: string) => {
    if (!said.has(line)) screen.say(line);
    said.add(line);
  };
  const warn: Logger["warn"] = ({ object }, message) =>
    sayOnce(printable(`warning: ${typeof object === "string" ? `${object}: ` : ""}${message}`));
  let drawn: Progress["clusters"] | undefined;
  return {
    log: { debug: () => {}, info: () => {}, warn, error: warn } satisfies Logger,
    onProgress: ({ clusters, otherManager }: Progress) => {
      if (otherManager) sayOnce(`Watching only: the manager here is ${otherManager}.`);
      if (clusters !== drawn) screen.show(clusters.map(clusterTree));
      drawn = clusters;
    },
    end: () => screen.end(),
  };
}
