import { assertInstalled, startManager, startWebhook, SYSTEM_NAMESPACE } from "@ironherd/core/engine";
import { InputError, type Logger } from "@ironherd/core/provider";
import { destination, pino } from "pino";
import { type GlobalOptions, CommandContext } from "../context.ts";
import type { Address } from "../grammar/parts.ts";
import type { Subject } from "../monitoring.ts";
import { interruptibly } from "../signals.ts";

interface Options extends GlobalOptions {
  leaseSeconds: number;
  logLevel: string;
  watchFilter?: string;
  listen?: Address;
  webhookListen?: Address;
  systemNamespace?: string;
}

async function serve(context: CommandContext, options: Options, log: Logger, signal: AbortSignal): Promise<void> {
  const { leaseSeconds, namespace, watchFilter, listen, webhookListen, systemNamespace = SYSTEM_NAMESPACE } = options;
  const webhook = webhookListen && (await startWebhook({ ...context.engine, ...webhookListen, systemNamespace, log }));
  const subject: Subject = {
    kinds: context.registry,
    unready() {
      const role = subject.manager?.role ?? "starting";
      if (role === "starting" || role === "stopped") return role;
      return webhook?.ready === false ? "the webhook has no certificate yet" : undefined;
    },
  };
  let monitoring;
  try {
    monitoring = listen && (await (await import("../monitoring.ts")).startMonitoring(listen, subject));
    if (monitoring ?? webhook) log.info({ port: monitoring?.port, webhookPort: webhook?.port }, "listening");
    if (signal.aborted) return;
    const manager = startManager({
      ...context.engine,
      log,
      leaseSeconds,
      namespace,
      watchFilter,
      metrics: monitoring?.metrics,
    });
    subject.manager = manager;
    signal.addEventListener("abort", () => void manager.stop().catch(() => {}));
    await manager.stopped;
  } finally {
    monitoring?.stop();
    await webhook?.stop();
  }
}

export default async function run(options: Options): Promise<void> {
  const { leaseSeconds, logLevel: level, namespace, watchFilter } = options;
  if (leaseSeconds < 1) throw new InputError("--lease-seconds must be at least 1");
  const log = pino(
    { level, base: undefined, formatters: { level: (label) => ({ level: label }) } },
    destination({ dest: 2, sync: true }),
  );

  // Node prints warnings as plain text, which would break a JSON log collector.
  process.removeAllListeners("warning").on("warning", ({ name, message }) => log.warn({ warning: name }, message));

  await CommandContext.with(options, async (context) => {
    if (options.webhookListen && context.store.home === "embedded")
      throw new InputError("--webhook-listen is for a cluster: the embedded store has no other clients");
    const providers = context.registry.providers.map(({ name }) => name);
    log.info({ providers, namespace, watchFilter }, `Target: ${context.location}`);
    await context.openForWriting();
    await assertInstalled(context.store);
    await interruptibly((signal) => serve(context, options, log, signal));
    log.info({}, "stopped");
  });
}
