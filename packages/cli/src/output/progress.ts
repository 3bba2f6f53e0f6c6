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

/** Most waits are shorter than this, and of no interest. */
const LASTING_MS = 5_000;

/** Prints a line when an object becomes ready or is gone, and when it has waited long for one thing. */
function plainScreen(): Screen {
  const entries = new Map<string, { title: string; line: string; printed?: string; timer?: NodeJS.Timeout }>();
  let isFirst = true;

  function update(key: string, { kind, name, summary, reason, state }: TreeNode): void {
    const title = `${kind}/${name}`;
    const line = `${title}: ${summary}${reason ? ` (${printable(reason)})` : ""}`;
    const entry = entries.get(key) ?? { title, line: "", printed: isFirst && state === "ready" ? line : undefined };
    entries.set(key, entry);
    if (entry.line === line) return;
    entry.line = line;
    clearTimeout(entry.timer);
    const print = () => (entry.printed === line ? undefined : note((entry.printed = line)));
    if (state === "ready" || state === "paused") print();
    else entry.timer = setTimeout(print, LASTING_MS);
  }

  return {
    show(trees) {
      const nodes = new Map(trees.flatMap((tree, index) => flatten(tree, String(index))));
      for (const [key, node] of [...nodes].toReversed()) update(key, node);
      for (const [key, { title, timer }] of entries) {
        if (nodes.has(key)) continue;
        clearTimeout(timer);
        entries.delete(key);
        note(`${title}: gone`);
      }
      isFirst = false;
    },
    say: note,
    end() {
      for (const { timer } of entries.values()) clearTimeout(timer);
    },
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
