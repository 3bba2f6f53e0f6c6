// Bugs that the simulation must catch. As a module hook, this puts one into the built code while Node loads it.

import type { InitializeHook, LoadHook } from "node:module";

interface Rewrite {
  file: string;
  from: string;
  /** As in `String.replace`, `$&` stands for `from`. */
  to: string;
}

export const MUTATIONS: Record<string, Rewrite> = {
  "no-idempotency-key": { file: "simulation/provider.js", from: "key: identity", to: "key: undefined" },
  "no-batch-token": { file: "simulation/provider.js", from: "batch, batch.token,", to: "batch, undefined," },
  "no-wait-for-batch": { file: "infra-machine/batch-launch.js", from: "if (inDoubt)", to: "if (false)" },
  "no-slot-index": { file: "infra-machine/slots.js", from: " && slot.index === index", to: "" },
  "no-read-your-writes": { file: "runtime/indexer.js", from: "learn(object) {", to: "learn(object) { return;" },
  "no-pause-in-move": { file: "move/quiescer.js", from: "#pause(items) {", to: "#pause(items) { return false;" },
  "no-recovery": { file: "reconciler/recovery.js", from: "function recoveryCopyOf(object) {", to: "$& return;" },
  "no-wait-for-restore": { file: "shared/restore.js", from: "function isRestored(owner) {", to: "$& return false;" },
  "no-surplus-order": { file: "shared/adoption.js", from: "const displaced = ", to: "$&[] ?? " },
  "wrong-order-in-plan": {
    file: "machine-deployment/rehearsal.js",
    from: "scaleSet(set, machines)",
    to: "scaleSet({ ...set, spec: { ...set.spec, deletion: { order: 'Newest' } } }, machines)",
  },
  "no-standby-hold": {
    file: "reconciler/pause.js",
    from: "if (ours)",
    to: "if (ours && !/Standby|Restore/.test(ours.reason))",
  },
};

let rewrite: Rewrite | undefined;

export const initialize: InitializeHook<string> = (name) => void (rewrite = MUTATIONS[name]);

export const load: LoadHook = async (url, context, nextLoad) => {
  const loaded = await nextLoad(url, context);
  if (!rewrite || !url.endsWith(`/${rewrite.file}`)) return loaded;
  const source = Buffer.from(loaded.source as Uint8Array).toString();
  if (!source.includes(rewrite.from)) throw new Error(`${rewrite.file} no longer has "${rewrite.from}"`);
  return { ...loaded, source: source.replace(rewrite.from, rewrite.to) };
};
