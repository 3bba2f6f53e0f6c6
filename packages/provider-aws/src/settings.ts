import { type Environment, ProviderError, type Rate, type Timing } from "@ironherd/core/provider";

export interface Settings extends Timing {
  launchRate: Rate;
  instanceRate: Rate;
  batchSize: number;
  callRate: Rate;
}

export function settingsFrom(env: Environment): Settings {
  const positive = (name: string, unlessSet: number) => {
    const value = env[name] ? Number(env[name]) : unlessSet;
    if (value > 0 && Number.isFinite(value)) return value;
    throw new ProviderError("InvalidSpec", `The manager's ${name} must be a positive number`);
  };
  const perSecond = positive("IRONHERD_AWS_LAUNCHES_PER_SECOND", 2);
  return {
    // EC2's own two buckets for RunInstances, unless AWS has raised the account's.
    launchRate: { perSecond, burst: Math.max(1, positive("IRONHERD_AWS_LAUNCH_BURST", 5)) },
    instanceRate: { perSecond, burst: Math.max(1, positive("IRONHERD_AWS_INSTANCE_BURST", 1_000)) },
    batchSize: Math.floor(positive("IRONHERD_AWS_BATCH_SIZE", 100)),
    // EC2's bucket for describes.
    callRate: {
      perSecond: positive("IRONHERD_AWS_CALLS_PER_SECOND", 20),
      burst: Math.max(1, positive("IRONHERD_AWS_CALL_BURST", 100)),
    },
    settleMs: positive("IRONHERD_AWS_SETTLE_SECONDS", 120) * 1_000,
    pollMs: Math.ceil(positive("IRONHERD_AWS_POLL_SECONDS", 3) * 1_000),
  };
}
