import { deleteObject } from "@ironherd/core/engine";
import { confirm } from "../confirm.ts";
import { CommandContext } from "../context.ts";
import { note, resultPrinter } from "../output/data.ts";
import { waiter, type WaitOptions } from "../waiting.ts";

export default async function remove(
  options: WaitOptions & { yes?: boolean },
  first: string,
  second?: string,
): Promise<void> {
  const waitFor = waiter(options);
  await CommandContext.with(options, async (context) => {
    note(`Target: ${context.location}`);
    const target = await context.find(first, second);
    const { object, cluster } = target;
    const title = `${object.kind}/${object.metadata.name}`;
    if (!options.yes) await confirm(`Delete ${title}${cluster ? " and every machine that it has" : ""}?`);

    const held = await deleteObject(context.store, target, context.registry);
    if (held) await waitFor(context, cluster ? [cluster] : [], { gone: object });
    resultPrinter(options)(`${title} ${held && !options.wait ? "is being deleted" : "deleted"}`);
  });
}
