import { assertInstalled, InputError, startManager } from "@ironherd/core";
import { destination, pino } from "pino";
import { type GlobalOptions, Session } from "../session.ts";
import { interruptibly } from "../signals.ts";

interface Options extends GlobalOptions {
  leaseSeconds: number;
  logLevel: string;
}

export default async function run(options: Options): Promise<void> {
  const { leaseSeconds, logLevel: level, namespace } = options;
  if (leaseSeconds < 1) throw new InputError("--lease-seconds must be at least 1");
  const log = pino(
    { level, base: undefined, formatters: { level: (label) => ({ level: label }) } },
    destination({ dest: 2, sync: true }),
  );

  await Session.with(options, async (session) => {
    log.info(
      { providers: session.registry.providers.map(({ name }) => name), namespace },
      `Target: ${session.location}`,
    );
    await session.openForWriting();
    await assertInstalled(session.store);
    await interruptibly(async (signal) => {
      const manager = startManager({ ...session.engine, log, leaseSeconds, namespace });
      signal.addEventListener("abort", () => void manager.stop());
      await manager.stopped;
    });
    log.info({}, "stopped");
  });
}
