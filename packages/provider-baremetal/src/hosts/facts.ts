// Reads the claim, phase and driver from a BareMetalHost. Pure.

import { type Address, digest, type Hold, type Index, readJson } from "@ironherd/core/provider";
import * as z from "zod";
import type { BareMetalHost, HostSpec } from "../api/host.ts";
import { DRIVER_PAUSE, HostAnnotation, OPERATOR_FINALIZER } from "../api/names.ts";
import { recoveredHost } from "./recovery.ts";

/** Stored in users' clusters: fields may be added, and none may change its meaning. */
const claim = z.looseObject({
  /** The Metal3Machine's name, identity and provider ID. */
  machine: z.string(),
  identity: z.string(),
  providerID: z.string(),
  /** As it stands in the host's metadata. */
  uuid: z.string(),
  /** The host's number among those of a Metal3DataTemplate. */
  dataTemplate: z.string().optional(),
  index: z.int().optional(),
  /** The names and addresses that its data gives it. */
  addresses: z.array(z.custom<Address>()).optional(),
  /** Those that came from IPPools, which give them to no other claim while they stand here. */
  poolAddresses: z.array(z.object({ pool: z.string(), claim: z.string(), address: z.string() })).optional(),
  joined: z.boolean().optional(),
  releasing: z.boolean().optional(),
});
export type Claim = z.infer<typeof claim>;

/** "joined" is "booted" with the data taken away. A host that runs nothing of ours has no phase. */
const phase = z.enum(["stopping", "starting", "booted", "joined", "releasing"]);
export type Phase = z.infer<typeof phase>;

export const annotationOf = ({ metadata }: BareMetalHost, annotation: string) => metadata.annotations?.[annotation];
export const hasAnnotation = (host: BareMetalHost, annotation: string) => annotationOf(host, annotation) !== undefined;
export const annotationPatch = (annotations: Record<string, string | null | undefined>) => ({
  metadata: { annotations },
});

export const hasFinalizer = ({ metadata }: BareMetalHost, name: string) => metadata.finalizers?.includes(name) ?? false;

/** One that cannot be read counts as the phase in which nothing is done to the host. */
export const phaseOf = (host: BareMetalHost): Phase | undefined =>
  hasAnnotation(host, HostAnnotation.boot)
    ? (phase.safeParse(annotationOf(host, HostAnnotation.boot)).data ?? "joined")
    : undefined;

/** The Metal3Machine in the same namespace that has claimed the host. Only this decides who owns a host. */
export function consumerOf(host: BareMetalHost): string | undefined {
  const { metadata, spec } = recoveredHost(host);
  // Metal3's own CRD lets a host have no spec.
  const { kind, name, namespace } = (spec as HostSpec | undefined)?.consumerRef ?? {};
  return kind === "Metal3Machine" && (namespace || metadata.namespace) === metadata.namespace ? name : undefined;
}

/** Undefined also for a claim by Metal3's own provider, and for an annotation that `consumerRef` contradicts. */
export function claimOn(host: BareMetalHost): Claim | undefined {
  const found = readJson(annotationOf(recoveredHost(host), HostAnnotation.claim), claim);
  return found && found.machine === consumerOf(host) ? found : undefined;
}

export const belongsToOperator = (host: BareMetalHost) =>
  hasFinalizer(host, OPERATOR_FINALIZER) || annotationOf(host, HostAnnotation.driver) === "metal3";

/** By the built-in driver. */
export const isDriven = (host: BareMetalHost) =>
  annotationOf(host, HostAnnotation.driver) === "builtin" && !belongsToOperator(host);

export const isPausedItself = (host: BareMetalHost) =>
  (annotationOf(host, HostAnnotation.paused) ?? DRIVER_PAUSE) !== DRIVER_PAUSE;

export const hasImage = ({ spec }: BareMetalHost) => Boolean(spec.image ?? spec.customDeploy);

export const isLiveIso = ({ image }: HostSpec) => image?.format === "live-iso";

/** The built-in driver writes no disk image, so only the host's Node can show that something else has. */
export function awaitsInstallation(host: BareMetalHost): boolean {
  const [{ spec }, found] = [host, claimOn(host)];
  return Boolean(phaseOf(host) === "booted" && spec.image && !isLiveIso(spec) && found && !found.joined);
}

/** It has a system that may yet ask for its data. */
export const awaitsData = (host: BareMetalHost) =>
  ["stopping", "starting", "booted"].includes(phaseOf(host) ?? "") && hasImage(host) && !claimOn(host)?.joined;

/** What the spec asks for that only Metal3's operator does. */
export function unsupportedFields({ spec }: BareMetalHost): string[] {
  const { raid, firmware, networkInterfaces, preprovisioningNetworkDataName, disablePowerOff, bootMode } = spec;
  const asked = {
    raid: Object.keys(raid ?? {}).length,
    firmware: Object.keys(firmware ?? {}).length,
    networkInterfaces: networkInterfaces?.length,
    preprovisioningNetworkDataName,
    disablePowerOff,
    "bootMode UEFISecureBoot": bootMode === "UEFISecureBoot",
  };
  return Object.entries(asked).flatMap(([field, value]) => (value ? [`spec.${field}`] : []));
}

/** At most `length` characters, and still unlike that of any other name. */
export const shortened = (name: string, length: number) =>
  name.length <= length ? name : `${name.slice(0, length - 10)}${digest(name, 10)}`;

export const ALL = "*";
export const everyHost: Index<BareMetalHost> = (host) => (host.spec ? [ALL] : []);
export const byConsumer: Index<BareMetalHost> = (host) => [consumerOf(host)];

export const ownPauseOf = (host: BareMetalHost): Hold | undefined =>
  isPausedItself(host) ? { reason: "Paused", message: `It has the annotation ${HostAnnotation.paused}` } : undefined;
