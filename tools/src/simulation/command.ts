import { messageOf, type Store } from "@ironherd/core";
import { linkTo } from "./link.ts";
import { engineParts, type Stage } from "./managers.ts";
import { Process } from "./process.ts";
import type { Site } from "./site.ts";

interface Invocation {
  name: string;
  /** The site for which it would run the controllers. */
  at: Site;
  killAfterMs?: number;
}

type Options = ReturnType<typeof engineParts> & { namespace: string; timeoutMs: number };

/** Runs a command in a process of its own, which meets the same faults as the managers. Undefined unless it succeeds. */
export function runCommand<T>(
  stage: Stage,
  { name, at, killAfterMs }: Invocation,
  command: (options: Options, link: (site: Site) => Store) => Promise<T>,
): Promise<T | undefined> {
  const { world } = stage;
  const process = new Process(world, `command-${name}-${world.timeline.steps}`);
  const options = { ...engineParts(stage, process, at), namespace: "default", timeoutMs: 120_000 };
  if (killAfterMs !== undefined) world.timeline.after(killAfterMs, () => process.end("crashes"));
  return new Promise((resolve) => {
    process.onEnd(() => resolve(undefined));
    void command(options, (site) => linkTo({ world, process, site }))
      .then(resolve, (error: unknown) => process.note(`fails: ${messageOf(error).replaceAll(/\n\s*/g, " ")}`))
      .finally(() => process.end("exits"));
  });
}
