import { applyManifests, formatFinding, type Goal, prepareManifests, readSources, substitute } from "@ironherd/core";
import { simulatedProvider } from "@ironherd/core/testing";
import { note, teller } from "../output/data.ts";
import { nextSteps } from "../output/next-steps.ts";
import { Session } from "../session.ts";
import { waiter, type WaitOptions } from "../waiting.ts";

interface Options extends WaitOptions {
  filename: string[];
  substitute?: boolean;
  waitFor: Goal["stage"];
}

export default async function up(options: Options): Promise<void> {
  const waitFor = waiter(options);
  const tell = teller(options);
  const read = await readSources(options.filename);
  const sources = options.substitute ? substitute(read, process.env) : read;

  await Session.with(options, async (session) => {
    note(`Target: ${session.location}`);
    const prepared = await prepareManifests(sources, { ...session.engine, namespace: options.namespace });
    for (const warning of prepared.warnings) note(`warning: ${formatFinding(warning)}`);
    if (prepared.changes.some(({ type }) => session.registry.providerOf(type) === simulatedProvider)) {
      note("This cluster is simulated: its machines and Nodes are records on disk, and nothing real is created.");
    }

    await session.openForWriting();
    for await (const { kind, name, result } of applyManifests(session.store, prepared)) {
      tell(`${kind}/${name} ${result}`);
    }

    const [tree] = await waitFor(session, prepared.clusters, { stage: options.waitFor });
    const [cluster] = prepared.clusters;
    if (tree && cluster) tell(nextSteps(options, cluster, tree, session.store.defaultNamespace));
  });
}
