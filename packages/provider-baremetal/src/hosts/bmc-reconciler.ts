// Reconciles one host through its BMC, by running `nextStep` once.

import { isProviderError, type ReconcileContext } from "@ironherd/core/provider";
import { BareMetalHost } from "../api/host.ts";
import { HostAnnotation } from "../api/names.ts";
import type { Bmc, Boot, Power } from "../bmc/bmc.ts";
import { isLiveIso, annotationOf, annotationPatch, phaseOf } from "./facts.ts";
import { nextStep, type Step } from "./next-step.ts";
import type { Delivery, BmcObservation } from "./status.ts";

/** State kept between reconciles. Losing it costs only a repeated call. */
export interface BmcState {
  /** The last change of power that the BMC accepted, until it shows. */
  commanded?: { to: string; at: number };
  /** The address from which the inventory was read. */
  inspected?: string;
  /** In a dry run: the power that the last command, which was never sent, would have led to. */
  assumed?: Power;
}

/** A BMC shows a change of power late, and a second command could undo the first. */
const POWER_TIMEOUT_MS = 30_000;
const SHUTDOWN_TIMEOUT_MS = 180_000;

export const commandedPower = ({ commanded }: BmcState): Power | undefined =>
  commanded && (commanded.to === "on" ? "on" : "off");

export class BmcReconciler {
  /** The latest version that this reconcile has written. */
  host: BareMetalHost;
  readonly observed: BmcObservation = {};
  readonly #ctx: ReconcileContext;
  readonly #state: BmcState;
  readonly #dataUrl: string | undefined;

  constructor(ctx: ReconcileContext, host: BareMetalHost, state: BmcState, dataUrl: string | undefined) {
    this.host = host;
    this.#ctx = ctx;
    this.#state = state;
    this.#dataUrl = dataUrl;
  }

  /** True if the host is as it should be. */
  async run(bmc: Bmc): Promise<boolean> {
    const power = this.#state.assumed ?? (await bmc.power());
    if (power === commandedPower(this.#state)) this.#state.commanded = undefined;
    await this.#inspect(bmc);
    this.observed.poweredOn = power !== "off";
    await this.#annotate({ [HostAnnotation.cipherSuite]: bmc.cipherSuite });
    const step = nextStep(this.host, power);
    this.#ctx.checkLease();
    await this.#take(step, bmc);
    return step.do === "rest";
  }

  async #take(step: Step, bmc: Bmc): Promise<void> {
    switch (step.do) {
      case "power":
        return step.to === "on" ? this.#turnOn(bmc) : this.#setPower(bmc, step.to);
      case "boot":
        return this.#boot(bmc);
      case "enter":
        return this.#annotate({ [HostAnnotation.boot]: step.phase });
      case "endReboot":
        return this.#annotate({ [HostAnnotation.reboot]: null });
      case "takeData":
        await (this.#liveIso ? bmc.ejectData(this.#liveIso) : bmc.vacate());
        return this.#annotate({ [HostAnnotation.boot]: "joined" });
      case "vacate":
        await bmc.vacate();
        return this.#annotate({ [HostAnnotation.boot]: null });
      case "rest":
      case "wait":
    }
  }

  async #boot(bmc: Bmc): Promise<void> {
    if (this.#ageOfCommand("on") < POWER_TIMEOUT_MS) return;
    const configDrive = this.#dataUrl && `${this.#dataUrl}config-drive`;
    const mounted = await bmc.prepareBoot({ ...this.#bootSource, configDrive });
    const unmounted: Delivery = this.#bootSource.iso ? "NoSecondDrive" : "URL";
    this.observed.delivery = mounted ? "ConfigDrive" : configDrive ? unmounted : "LeftToSite";
    // From here a host that is on has booted what we prepared.
    await this.#annotate({ [HostAnnotation.boot]: "starting" });
    await this.#setPower(bmc, "on");
  }

  async #turnOn(bmc: Bmc): Promise<void> {
    if (this.#ageOfCommand("on") < POWER_TIMEOUT_MS) return;
    if (this.#liveIso && phaseOf(this.host)) await bmc.repeatBoot(this.#bootSource);
    await this.#setPower(bmc, "on");
  }

  async #setPower(bmc: Bmc, wanted: "on" | "off" | "shutdown"): Promise<void> {
    if (wanted === "shutdown" && this.#ageOfCommand("shutdown") < SHUTDOWN_TIMEOUT_MS) return;
    const alreadyAsked = (this.#state.commanded?.to ?? "on") !== "on";
    const to = wanted === "shutdown" && alreadyAsked ? "off" : wanted;
    if (this.#ageOfCommand(to) < POWER_TIMEOUT_MS) return;
    this.#ctx.checkLease();
    await bmc.setPower(to);
    this.#state.commanded = { to, at: this.#ctx.clock.now() };
    this.#ctx.log.info({}, `Power: ${to}`);
  }

  /** A spare host is read once by each manager, as it may have been rebuilt. One without an inventory still boots. */
  async #inspect(bmc: Bmc): Promise<void> {
    const { spec, status } = this.host;
    const refused = spec.inspectionMode === "disabled" || annotationOf(this.host, "inspect.metal3.io") === "disabled";
    if (refused || (status?.hardware && (phaseOf(this.host) || this.#state.inspected === spec.bmc?.address))) return;
    try {
      this.observed.hardware = await bmc.inventory();
    } catch (error) {
      if (!isProviderError(error)) throw error;
      if (!this.#state.inspected) this.#ctx.log.warn({}, `No inventory: ${error.message}`);
    }
    this.#state.inspected = spec.bmc?.address;
  }

  #ageOfCommand(to: string): number {
    const { commanded } = this.#state;
    return commanded?.to === to ? this.#ctx.clock.now() - commanded.at : Infinity;
  }

  get #bootSource(): Boot {
    const { spec } = this.host;
    const iso = isLiveIso(spec) ? spec.image?.url : undefined;
    return { iso, once: !iso || Boolean(spec.customDeploy), uefi: spec.bootMode !== "legacy" };
  }

  /** The ISO that the host runs from. An installer's is not one. */
  get #liveIso(): string | undefined {
    const { iso, once } = this.#bootSource;
    return once ? undefined : iso;
  }

  async #annotate(annotations: Record<string, string | null | undefined>): Promise<void> {
    this.host = await this.#ctx.objects.patch(BareMetalHost, this.host, annotationPatch(annotations));
  }
}
