// The built-in driver's controller: decides whether to call a host's BMC, and handles failures.

import {
  Annotation,
  clusterNameOf,
  type ControllerContext,
  defineController,
  departureOfHost,
  digest,
  done,
  type Hold,
  isProviderError,
  isStoreError,
  messageOf,
  type Outcome,
  type ProviderEnvironment,
  ProviderError,
  type ReconcileContext,
  systemClock,
  wait,
  waiting,
} from "@ironherd/core/provider";
import { BareMetalHost } from "../api/host.ts";
import { Metal3Machine } from "../api/machine.ts";
import { DRIVER_FINALIZER, HostAnnotation } from "../api/names.ts";
import { readBmcSecret, withBmc } from "../bmc/connect.ts";
import { DataEndpoints } from "../data/endpoints.ts";
import { BmcReconciler, type BmcState, commandedPower } from "./bmc-reconciler.ts";
import { assertUniqueBmc } from "./duplicates.ts";
import { consumerOf, hasAnnotation, isPausedItself, annotationPatch, ownPauseOf, phaseOf } from "./facts.ts";
import { nextStep, phaseFor } from "./next-step.ts";
import { hasDriverMetadata, handOver, isOursToDrive, take } from "./ownership.ts";
import { recoveredHost, recoverHost, withCopy } from "./recovery.ts";
import { type BmcObservation, pausedStatus, statusOf } from "./status.ts";

interface State extends BmcState {
  /** The built-in driver manages the host. Its move tombstone was checked before that. */
  driven?: boolean;
}

type Context = ControllerContext<BareMetalHost, State>;

const BUSY_POLL_MS = 1_000;
const SETTLED_POLL_MS = 60_000;
/** BMCs lock an account after a few wrong passwords in a row. */
const AFTER_REFUSED_LOGIN_MS = 600_000;
const BMC_TIMEOUT_MS = 300_000;

const INSTRUCTIONS = /^(ironherd\.io\/(boot|claim)$|reboot\.metal3\.io)/;

const keyOf = ({ metadata }: BareMetalHost) => `${metadata.namespace}/${metadata.name}`;

/** A digest of everything that could change the next step or fix a failure. */
function inputsOf({ metadata, spec }: BareMetalHost, credentials: unknown): string {
  const annotations = Object.entries(metadata.annotations ?? {}).filter(([key]) => INSTRUCTIONS.test(key));
  return digest([spec, Object.fromEntries(annotations), credentials], 16);
}

/** Whether a host needs its finalizer: it runs an image, or a Metal3Machine has it. */
const isInUse = (host: BareMetalHost, abandoned = false) =>
  phaseOf(host) !== undefined || (consumerOf(host) !== undefined && !abandoned);

async function acknowledge(host: BareMetalHost, pause: Hold, ctx: ReconcileContext): Promise<void> {
  // A move is about to write the host's status.
  if (!host.status && hasAnnotation(host, Annotation.move)) return;
  const status = pausedStatus(ctx, host, pause);
  // A state on a host that we have not taken yet would make it look like another's.
  const provisioning = hasAnnotation(host, HostAnnotation.driver) ? status.provisioning : { ID: "", state: "" };
  await ctx.objects.setStatus(BareMetalHost, host, { ...status, provisioning });
}

/** It writes to the latest version, since the host may have been claimed or edited while its BMC was answering. */
async function report(polled: BareMetalHost, ctx: Context, observed: BmcObservation): Promise<void> {
  const host = (await ctx.objects.get(BareMetalHost, polled.metadata)) ?? polled;
  const whole = recoveredHost(host);
  const found = statusOf(ctx, whole, observed);
  const status = isPausedItself(whole) ? found : withCopy(ctx, whole, found);
  await ctx.objects.setStatus(BareMetalHost, host, status).catch((error: unknown) => {
    // The inventory is lost with the write, so it must be read again.
    ctx.state.inspected = undefined;
    throw error;
  });
  if (observed.failure && status.errorMessage !== host.status?.errorMessage)
    await ctx.event({ type: "Warning", reason: observed.failure.reason, message: observed.failure.message });
}

export function hostController(manager: ProviderEnvironment) {
  const dataEndpoints = new DataEndpoints(manager);
  const isOurs = async (host: BareMetalHost, { objects }: ReconcileContext) =>
    host.spec !== undefined && isOursToDrive(recoveredHost(host), objects, manager);
  const concernsUs = async (host: BareMetalHost, ctx: ReconcileContext) =>
    host.spec !== undefined && (hasDriverMetadata(recoveredHost(host)) || isOurs(host, ctx));

  async function pollBmc(host: BareMetalHost, ctx: Context): Promise<Outcome> {
    const secret = await readBmcSecret(ctx.objects, host);
    const { dataUrl, problem }: { dataUrl?: string; problem?: unknown } = await assertUniqueBmc(ctx.objects, host)
      .then(async () => ({ dataUrl: await dataEndpoints.update(ctx, keyOf(host), host) }))
      .catch((error: unknown) => (isStoreError(error) ? Promise.reject(error) : { problem: error }));
    const reconciler = new BmcReconciler(ctx, host, ctx.state, dataUrl);
    // After a success these stay the inputs from before it, so that a new phase leads straight to the next step.
    let asked = host;
    const inputs = () => [inputsOf(asked, secret?.data), problem && messageOf(problem)];
    async function work(signal: AbortSignal): Promise<Outcome> {
      if (problem) throw problem;
      const settled = await withBmc(host, { secret, signal, manager }, (bmc) => reconciler.run(bmc));
      if (manager.intercept) ctx.state.assumed = commandedPower(ctx.state) ?? ctx.state.assumed;
      await report(reconciler.host, ctx, { ...reconciler.observed, failure: null });
      return wait(settled ? SETTLED_POLL_MS : BUSY_POLL_MS);
    }
    async function onFailure(error: unknown, failures: number): Promise<number> {
      const failure = isProviderError(error) ? error : new ProviderError("Transient", messageOf(error));
      if (problem && failure.message === host.status?.errorMessage) return SETTLED_POLL_MS;
      await report((asked = reconciler.host), ctx, { ...reconciler.observed, failure });
      return failure.reason === "Unauthorized"
        ? AFTER_REFUSED_LOGIN_MS
        : Math.min(BUSY_POLL_MS * 2 ** failures, SETTLED_POLL_MS);
    }
    // A manager that starts, or has just been handed its hosts, has no reason to call every BMC at once.
    // A dry run calls each, to find those whose power is not as their status says.
    const canWait = !problem && !manager.intercept && seemsSettled(host);
    const firstAfterMs = canWait ? SETTLED_POLL_MS * (0.5 + Math.random() / 2) : undefined;
    return ctx.poll(inputs, work, { timeoutMs: BMC_TIMEOUT_MS, clock: systemClock, firstAfterMs, onFailure });
  }

  /** Returns `done` where there is no BMC to call. */
  async function drive(host: BareMetalHost, ctx: Context): Promise<Outcome> {
    // The status comes before any call, so that a move knows to wait for our Paused condition.
    const reported = await ctx.objects.setStatus(BareMetalHost, host, withCopy(ctx, host, statusOf(ctx, host, {})));
    if (!hasAnnotation(host, HostAnnotation.detached)) return pollBmc(reported, ctx);
    dataEndpoints.forget(keyOf(host));
    return done;
  }

  async function leave(host: BareMetalHost, ctx: Context): Promise<Outcome> {
    dataEndpoints.forget(keyOf(host));
    if (hasDriverMetadata(host)) await handOver(ctx, host);
    return done;
  }

  return defineController<BareMetalHost, State>({
    name: "baremetalhost",
    for: BareMetalHost,
    takesSpares: true,
    // High, since a dead BMC keeps its place until it times out.
    concurrency: 1_000,
    clusterName: (host) => clusterNameOf(recoveredHost(host)),
    async pausedBy(host, ctx, state) {
      const message =
        !state?.driven && (await concernsUs(host, ctx)) && (await departureOfHost(ctx.objects, host.metadata));
      return message ? { reason: "Moved", message } : ownPauseOf(recoveredHost(host));
    },
    async pause(host, hold, ctx) {
      if (!(await concernsUs(host, ctx))) return done;
      await acknowledge(host, hold, ctx);
      // A tombstone is not watched.
      return hold.reason === "Moved" ? wait(SETTLED_POLL_MS) : done;
    },
    recover: async (host, ctx) => ((await concernsUs(host, ctx)) ? recoverHost(ctx.objects, host) : host),
    state: () => ({}),
    onGone: (host) => dataEndpoints.forget(keyOf(host)),
    close: () => dataEndpoints.close(),
    finalizer: DRIVER_FINALIZER,
    addFinalizer: (host, { state }) =>
      state.driven === true && (phaseFor(host, false) ?? consumerOf(host)) !== undefined,

    async claim(host, ctx) {
      ctx.state.driven = await isOurs(host, ctx);
      return ctx.state.driven
        ? annotationPatch({ [HostAnnotation.boot]: phaseFor(await take(ctx, host), false) ?? null })
        : undefined;
    },

    async reconcile(host, ctx) {
      if (!ctx.state.driven) return leave(host, ctx);
      return drive(isInUse(host) ? host : await ctx.objects.release(BareMetalHost, host, DRIVER_FINALIZER), ctx);
    },

    async finalize(stored, ctx) {
      if (!(ctx.state.driven = await isOurs(stored, ctx))) return leave(stored, ctx);
      const name = consumerOf(stored);
      const abandoned = !(
        name && (await ctx.getConfirmed(Metal3Machine, { namespace: stored.metadata.namespace, name }))
      );
      const phase =
        abandoned && hasAnnotation(stored, HostAnnotation.detached) ? undefined : phaseFor(stored, abandoned);
      const host = await ctx.objects.patch(
        BareMetalHost,
        stored,
        annotationPatch({ [HostAnnotation.boot]: phase ?? null }),
      );
      if (!isInUse(host, abandoned)) return done;
      const outcome = await drive(host, ctx);
      return outcome.kind === "done" ? waiting("WaitingForRelease", "A Machine has it") : outcome;
    },
  });
}

function seemsSettled(host: BareMetalHost): boolean {
  const { provisioning, errorType, poweredOn } = host.status ?? {};
  const settled = provisioning?.state !== "registering" && !errorType;
  return settled && nextStep(host, poweredOn ? "on" : "off").do === "rest";
}
