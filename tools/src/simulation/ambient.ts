// The engine takes its time from a Clock, but chance, files and its turns in the event loop from Node itself.

import crypto from "node:crypto";
import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import os from "node:os";
import { memoryDisk } from "./disk.ts";
import type { Random } from "./random.ts";
import type { Timeline } from "./timeline.ts";

function replace(target: object, replacements: Record<string, unknown>): () => void {
  const originals = Object.fromEntries(Object.keys(replacements).map((name) => [name, Reflect.get(target, name)]));
  Object.assign(target, replacements);
  return () => void Object.assign(target, originals);
}

function realTimer(): never {
  throw new Error("a real timer was set, which no seed can replay: use the Clock");
}

/** While `work` runs, this whole process draws its chance from the seed and its time from the timeline. */
export async function governed<T>(random: Random, timeline: Timeline, work: () => Promise<T>): Promise<T> {
  const hex = (bytes: number) => random.bytes(bytes).toString("hex");
  const disk = memoryDisk();
  const restorers = [
    replace(fs.promises, disk.promises),
    replace(fs, disk.streams),
    replace(Math, { random: () => random.next() }),
    replace(Date, { now: () => timeline.now }),
    replace(os, { hostname: () => "simulation" }),
    replace(crypto, {
      randomBytes: (length: number) => random.bytes(length),
      randomInt: (limit: number) => random.between(0, limit - 1),
      randomUUID: () => [4, 2, 2, 2, 6].map(hex).join("-"),
    }),
    replace(globalThis, {
      setImmediate: (action: () => void) => void timeline.after(0, action),
      setTimeout: realTimer,
      setInterval: realTimer,
    }),
  ];
  syncBuiltinESMExports();
  try {
    return await work();
  } finally {
    for (const restore of restorers) restore();
    syncBuiltinESMExports();
  }
}
