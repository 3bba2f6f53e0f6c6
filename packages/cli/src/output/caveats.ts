import { caveatsOf } from "@ironherd/core/engine";
import type { KubeObject } from "@ironherd/core/provider";
import { CommandContext } from "../context.ts";
import { note, printable } from "./data.ts";

const MOST_CAVEATS = 10;

/** Says what is paused and whether a manager runs, on standard error so that a table can still be piped. */
export async function noteCaveats(context: CommandContext, objects: readonly KubeObject[]): Promise<void> {
  const caveats = await caveatsOf(context.engine, objects);
  const shown =
    caveats.length > MOST_CAVEATS
      ? [
          ...caveats.slice(0, MOST_CAVEATS - 1),
          `${caveats.length - MOST_CAVEATS} more objects are paused.`,
          caveats.at(-1)!,
        ]
      : caveats;
  for (const caveat of shown) note(printable(`note: ${caveat}`));
}
