import { deleteObject } from "@ironherd/core/engine";
import { confirm } from "../confirm.ts";
import { Session } from "../context.ts";
import { note, teller } from "../output/data.ts";
import { waiter, type WaitOptions } from "../waiting.ts";

export default async function remove(
  options: WaitOptions & { yes?: boolean },
  first: string,
  second?: string,
): Promise<void> {
  const waitFor = waiter(options);
  await Session.with(options, async (session) => {
    note(`Target: ${session.location}`);
    const target = await session.find(first, second);
    const { object, cluster } = target;
    const title = `${object.kind}/${object.metadata.name}`;
    if (!options.yes) await confirm(`Delete ${title}${cluster ? " and every machine that it has" : ""}?`);

    const held = await deleteObject(session.store, target, session.registry);
    if (held) await waitFor(session, cluster ? [cluster] : [], { gone: object });
    teller(options)(`${title} ${held && !options.wait ? "is being deleted" : "deleted"}`);
  });
}
