// The built-in driver: decides whether a host's BMC is to be spoken to at all, and what a failure means.

import {
  Annotation,
  clusterNameOf,
  type Controller,
  departureOfHost,
  digest,
  done,
  type Hold,
  holdOf,
  type ProviderEnvironment,
  isDeleting,
  isProviderError,
  isStoreError,
  messageOf,
  type Outcome,
  type ReconcileContext,
  ProviderError,
  readCluster,
  systemClock,
  wait,
  withTimeout,
} from "@ironherd/core/provider";
import { BareMetalHost } from "../api/host.ts";
import { Metal3Machine } from "../api/machine.ts";
import { HostAnnotation } from "../api/names.ts";
import { readBmcSecret, withBmc } from "../bmc/connect.ts";
import { Offers } from "../data/offers.ts";
import { Conversation, type Recollection } from "./conversation.ts";
import { consumerOf, hasNote, isPausedItself, noting } from "./facts.ts";
import { nextStep, phaseFor } from "./next-step.ts";
import { bearsOurMarks, finalizersFor, handOver, isOursToDrive, take } from "./ownership.ts";
import { recoveredHost, recoverHost, withCopy } from "./recovery.ts";
import { type Findings, pausedStatus, statusOf } from "./status.ts";
import { assertNoTwin } from "./twins.ts";

interface Memory extends Recollection {
  uid: string;
  failures: number;
  /** No call before this time, unless what is asked of the host has changed. */
  quiet?: { until: number; asked: string };
}

const BUSY_POLL_MS = 1_000;
const RESTING_POLL_MS = 60_000;
/** BMCs lock an account after a few wrong passwords in a row. */
const AFTER_REFUSED_LOGIN_MS = 600_000;
const CONVERSATION_TIMEOUT_MS = 300_000;

const INSTRUCTIONS = /^(ironherd\.io\/(boot|claim)$|reboot\.metal3\.io)/;

const keyOf = ({ metadata }: BareMetalHost) => `${metadata.namespace}/${metadata.name}`;

/** Everything that could change the next step, or mend a failure. */
function askedOf({ metadata, spec }: BareMetalHost, credentials: unknown): string {
  const notes = Object.entries(metadata.annotations ?? {}).filter(([key]) => INSTRUCTIONS.test(key));
  return digest([spec, Object.fromEntries(notes), credentials], 16);
}

export class HostController implements Controller<BareMetalHost> {
  readonly name = "baremetalhost";
  readonly type = BareMetalHost;
  readonly takesSpares = true;
  /** High, since a dead BMC keeps its place until it times out. */
  readonly concurrency = 1_000;
  readonly #manager: ProviderEnvironment;
  readonly #offers: Offers;
  readonly #memories = new Map<string, Memory>();

  constructor(manager: ProviderEnvironment) {
    this.#manager = manager;
    this.#offers = new Offers(manager);
  }

  async reconcile(stored: BareMetalHost, ctx: ReconcileContext): Promise<Outcome> {
    const { objects } = ctx;
    if (!stored.spec) return done;
    const whole = recoveredHost(stored);
    const ours = await isOursToDrive(whole, objects, this.#manager);
    if (!ours && !bearsOurMarks(whole)) return this.#leave(stored);

    const known = this.#memories.get(keyOf(stored))?.uid === stored.metadata.uid;
    const departure = known ? undefined : await departureOfHost(objects, stored.metadata);
    const pause = departure ? { reason: "Moved" as const, message: departure } : await this.#holdOf(ctx, whole);
    if (pause) {
      // Another manager may act before the pause ends, so nothing known now can be relied on then.
      this.#memories.delete(keyOf(stored));
      await this.#acknowledge(ctx, stored, pause);
      return departure ? wait(RESTING_POLL_MS) : done;
    }
    const intact = await recoverHost(objects, stored);
    if (!ours) return handOver(ctx, intact).then(() => this.#leave(stored));

    if (!known) this.#memories.set(keyOf(stored), { uid: stored.metadata.uid, failures: 0 });
    const host = await this.#advance(ctx, await take(ctx, intact));
    if (!host) return done;
    // Before any call, so that a move knows to wait for our word.
    const reported = await objects.setStatus(BareMetalHost, host, withCopy(ctx, host, statusOf(ctx, host, {})));
    return hasNote(host, HostAnnotation.detached) ? this.#leave(host) : this.#drive(ctx, reported);
  }

  forget(key: string): void {
    this.#memories.delete(key);
    this.#offers.forget(key);
  }

  close(): Promise<void> {
    return this.#offers.close();
  }

  #leave(host: BareMetalHost): Outcome {
    this.forget(keyOf(host));
    return done;
  }

  async #holdOf({ objects }: ReconcileContext, host: BareMetalHost): Promise<Hold | string | undefined> {
    const hold = holdOf(host, await readCluster(objects, host, clusterNameOf(host)));
    return hold ?? (isPausedItself(host) ? `It has the annotation ${HostAnnotation.paused}` : undefined);
  }

  async #acknowledge(ctx: ReconcileContext, host: BareMetalHost, pause: Hold | string): Promise<void> {
    // Its own status is on its way.
    if (!host.status && hasNote(host, Annotation.move)) return;
    const status = pausedStatus(ctx, host, pause);
    // A state on a host that we have not taken yet would make it look like another's.
    const provisioning = hasNote(host, HostAnnotation.driver) ? status.provisioning : { ID: "", state: "" };
    await ctx.objects.setStatus(BareMetalHost, host, { ...status, provisioning });
  }

  /** What follows from the spec alone. Undefined once a host that is being deleted has been let go. */
  async #advance({ objects }: ReconcileContext, host: BareMetalHost): Promise<BareMetalHost | undefined> {
    const name = consumerOf(host);
    const ref = name !== undefined && isDeleting(host) && { namespace: host.metadata.namespace, name };
    const consumer = ref && ((await objects.get(Metal3Machine, ref)) ?? (await objects.fetch(Metal3Machine, ref)));
    const abandoned = isDeleting(host) && !consumer;
    const phase = abandoned && hasNote(host, HostAnnotation.detached) ? undefined : phaseFor(host, abandoned);
    const held = phase !== undefined || (name !== undefined && !abandoned);
    const { metadata } = noting({ [HostAnnotation.boot]: phase ?? null });
    const patch = { metadata: { ...metadata, finalizers: finalizersFor(host, held) } };
    const advanced = await objects.patch(BareMetalHost, host, patch);
    return isDeleting(host) && !held ? undefined : advanced;
  }

  async #drive(ctx: ReconcileContext, host: BareMetalHost): Promise<Outcome> {
    const { objects, clock } = ctx;
    const memory = this.#memories.get(keyOf(host))!;
    const secret = await readBmcSecret(objects, host);
    const asked = (of: BareMetalHost) => askedOf(of, secret?.data);
    // A manager that starts, or has just been handed its hosts, has no reason to call every BMC at once.
    if (!memory.quiet && seemsAtRest(host))
      memory.quiet = { until: clock.now() + RESTING_POLL_MS * (0.5 + Math.random() / 2), asked: asked(host) };

    let conversation: Conversation | undefined;
    let failure: Findings["failure"] = null;
    let nextMs: number;
    try {
      await assertNoTwin(objects, host);
      const dataUrl = await this.#offers.update(ctx, keyOf(host), host);
      if (memory.quiet?.asked === asked(host) && clock.now() < memory.quiet.until)
        return wait(memory.quiet.until - clock.now());
      const begun = (conversation = new Conversation(ctx, host, memory, dataUrl));
      const atRest = await withTimeout(systemClock, CONVERSATION_TIMEOUT_MS, ctx.signal, (signal) =>
        withBmc(host, { secret, signal, env: this.#manager.env }, (bmc) => begun.run(bmc)),
      );
      memory.failures = 0;
      nextMs = atRest ? RESTING_POLL_MS : BUSY_POLL_MS;
    } catch (error) {
      if (isStoreError(error) || ctx.signal.aborted) throw error;
      failure = isProviderError(error) ? error : new ProviderError("Transient", messageOf(error));
      if (!conversation && failure.message === host.status?.errorMessage) return wait(RESTING_POLL_MS);
      const backoffMs = Math.min(BUSY_POLL_MS * 2 ** ++memory.failures, RESTING_POLL_MS);
      nextMs = failure.reason === "Unauthorized" ? AFTER_REFUSED_LOGIN_MS : backoffMs;
    }
    const latest = conversation?.host ?? host;
    // A step that went well and changed the phase leads straight to the next.
    memory.quiet = { until: clock.now() + nextMs, asked: asked(failure ? latest : host) };
    await this.#report(ctx, latest, { ...conversation?.findings, failure });
    return wait(nextMs);
  }

  /** On the latest version, as the host may have been claimed or edited while its BMC was answering. */
  async #report(ctx: ReconcileContext, spokenTo: BareMetalHost, findings: Findings): Promise<void> {
    const host = (await ctx.objects.get(BareMetalHost, spokenTo.metadata)) ?? spokenTo;
    const whole = recoveredHost(host);
    const found = statusOf(ctx, whole, findings);
    const status = isPausedItself(whole) ? found : withCopy(ctx, whole, found);
    await ctx.objects.setStatus(BareMetalHost, host, status).catch((error: unknown) => {
      // What was found is lost, so it must be found again.
      const memory = this.#memories.get(keyOf(host));
      if (memory) Object.assign(memory, { quiet: { until: 0, asked: "" }, inspected: undefined });
      throw error;
    });
    if (findings.failure && status.errorMessage !== host.status?.errorMessage)
      await ctx.event({ type: "Warning", reason: findings.failure.reason, message: findings.failure.message });
  }
}

function seemsAtRest(host: BareMetalHost): boolean {
  const { provisioning, errorType, poweredOn } = host.status ?? {};
  const settled = provisioning?.state !== "registering" && !errorType;
  return settled && nextStep(host, poweredOn ? "on" : "off").do === "rest";
}
