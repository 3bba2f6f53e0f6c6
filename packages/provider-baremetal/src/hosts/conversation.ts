// Carries out `nextStep` once, with one host's BMC.

import { isProviderError, type ReconcileContext } from "@ironherd/core/provider";
import { BareMetalHost } from "../api/host.ts";
import { HostAnnotation } from "../api/names.ts";
import type { Bmc } from "../bmc/bmc.ts";
import { isLiveIso, noteOn, noting, phaseOf } from "./facts.ts";
import { nextStep, type Step } from "./next-step.ts";
import type { Delivery, Findings } from "./status.ts";

/** What outlasts a conversation. Losing it costs no more than a repeated call. */
export interface Recollection {
  /** The last change of power that the BMC accepted, until it shows. */
  commanded?: { to: string; at: number };
  /** The address from which the inventory was read. */
  inspected?: string;
}

/** A BMC shows a change of power late, and a second command could undo the first. */
const POWER_PATIENCE_MS = 30_000;
const SHUTDOWN_PATIENCE_MS = 180_000;

export class Conversation {
  /** Always the latest version that this pass has written. */
  host: BareMetalHost;
  readonly findings: Findings = {};
  readonly #ctx: ReconcileContext;
  readonly #memory: Recollection;
  readonly #dataUrl: string | undefined;

  constructor(ctx: ReconcileContext, host: BareMetalHost, memory: Recollection, dataUrl: string | undefined) {
    this.host = host;
    this.#ctx = ctx;
    this.#memory = memory;
    this.#dataUrl = dataUrl;
  }

  /** True if the host is as it should be. */
  async run(bmc: Bmc): Promise<boolean> {
    const power = await bmc.power();
    const { commanded } = this.#memory;
    if (commanded && power === (commanded.to === "on" ? "on" : "off")) this.#memory.commanded = undefined;
    await this.#inspect(bmc);
    this.findings.poweredOn = power !== "off";
    await this.#note({ [HostAnnotation.cipherSuite]: bmc.cipherSuite });
    const step = nextStep(this.host, power);
    this.#ctx.checkLease();
    await this.#take(step, bmc);
    return step.do === "rest";
  }

  async #take(step: Step, bmc: Bmc): Promise<void> {
    switch (step.do) {
      case "power":
        return this.#setPower(bmc, step.to);
      case "boot":
        return this.#boot(bmc);
      case "enter":
        return this.#note({ [HostAnnotation.boot]: step.phase });
      case "endReboot":
        return this.#note({ [HostAnnotation.reboot]: null });
      case "takeData":
        await bmc.eject(this.#runsFromIso ? "data" : "all");
        return this.#note({ [HostAnnotation.boot]: "joined" });
      case "vacate":
        await bmc.eject("all");
        return this.#note({ [HostAnnotation.boot]: null });
      case "rest":
      case "wait":
    }
  }

  async #boot(bmc: Bmc): Promise<void> {
    if (this.#ageOfCommand("on") < POWER_PATIENCE_MS) return;
    const { spec } = this.host;
    const iso = isLiveIso(spec) ? spec.image?.url : undefined;
    const configDrive = this.#dataUrl && `${this.#dataUrl}config-drive`;
    const mounted = await bmc.prepareBoot({
      iso,
      configDrive,
      once: !this.#runsFromIso,
      uefi: spec.bootMode !== "legacy",
    });
    const unmounted: Delivery = iso ? "NoSecondDrive" : "URL";
    this.findings.delivery = mounted ? "ConfigDrive" : configDrive ? unmounted : "LeftToSite";
    // From here a host that is on has booted what we prepared.
    await this.#note({ [HostAnnotation.boot]: "starting" });
    await this.#setPower(bmc, "on");
  }

  async #setPower(bmc: Bmc, wanted: "on" | "off" | "shutdown"): Promise<void> {
    if (wanted === "shutdown" && this.#ageOfCommand("shutdown") < SHUTDOWN_PATIENCE_MS) return;
    const alreadyAsked = (this.#memory.commanded?.to ?? "on") !== "on";
    const to = wanted === "shutdown" && alreadyAsked ? "off" : wanted;
    if (this.#ageOfCommand(to) < POWER_PATIENCE_MS) return;
    this.#ctx.checkLease();
    await bmc.setPower(to);
    this.#memory.commanded = { to, at: this.#ctx.clock.now() };
    this.#ctx.log.info({}, `Power: ${to}`);
  }

  /** A spare host is read once by each manager, as it may have been rebuilt. One without an inventory still boots. */
  async #inspect(bmc: Bmc): Promise<void> {
    const { spec, status } = this.host;
    const refused = spec.inspectionMode === "disabled" || noteOn(this.host, "inspect.metal3.io") === "disabled";
    if (refused || (status?.hardware && (phaseOf(this.host) || this.#memory.inspected === spec.bmc?.address))) return;
    try {
      this.findings.hardware = await bmc.inventory();
    } catch (error) {
      if (!isProviderError(error)) throw error;
      if (!this.#memory.inspected) this.#ctx.log.warn({}, `No inventory: ${error.message}`);
    }
    this.#memory.inspected = spec.bmc?.address;
  }

  #ageOfCommand(to: string): number {
    const { commanded } = this.#memory;
    return commanded?.to === to ? this.#ctx.clock.now() - commanded.at : Infinity;
  }

  get #runsFromIso(): boolean {
    return isLiveIso(this.host.spec) && !this.host.spec.customDeploy;
  }

  async #note(annotations: Record<string, string | null | undefined>): Promise<void> {
    this.host = await this.#ctx.objects.patch(BareMetalHost, this.host, noting(annotations));
  }
}
