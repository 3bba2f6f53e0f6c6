import type { ContractObject } from "../api/contract.ts";
import { InputError } from "../api/errors.ts";
import type { Kind, Reference } from "../api/kind.ts";
import { Cluster } from "../api/kinds/cluster.ts";
import { clusterNameOf, coreReferences } from "../api/kinds/core.ts";
import {
  beside,
  type DraftMeta,
  type GroupKind,
  type KubeObject,
  type Manifest,
  qualifiedKind,
  typeOf,
} from "../api/object.ts";
import { refusalOf } from "../api/validate.ts";
import { FOREIGN_KINDS } from "./foreign-kinds.ts";
import type { KindHooks, Module } from "./hooks.ts";
import { CONTRACT_VERSION, hooksOfContracts, type Provider } from "./provider.ts";
import type { Counterpart } from "./upstream.ts";

/** The kinds of the modules and the loaded providers, each with exactly one claimant, and the hooks of any kind. */
export class KindRegistry {
  readonly providers: readonly Provider[];
  readonly #claims = new Map<string, { kind: Kind; provider?: Provider }>();
  readonly #hooks = new Map<string, KindHooks>();

  constructor(providers: readonly Provider[], modules: readonly ((registry: KindRegistry) => Module)[]) {
    this.providers = [...new Set(providers)];
    const builtIn = modules.map((module) => module(this));
    for (const kind of builtIn.flatMap(({ kinds }) => kinds)) this.#claims.set(qualifiedKind(kind), { kind });
    for (const provider of this.providers) this.#register(provider);
    const own = this.providers.flatMap((provider) => [...hooksOfContracts(provider), ...(provider.hooks ?? [])]);
    // Of two hooks with one name for one kind, the later counts.
    for (const hooks of [...FOREIGN_KINDS, ...builtIn.flatMap((module) => module.hooks), ...own]) {
      const earlier = this.hooksOf(hooks.kind);
      const groups = { apply: { ...earlier.apply, ...hooks.apply }, move: { ...earlier.move, ...hooks.move } };
      this.#hooks.set(qualifiedKind(hooks.kind), { ...earlier, ...hooks, ...groups });
    }
  }

  get kinds(): Kind[] {
    return [...this.#claims.values()].map(({ kind }) => kind);
  }

  /** The Go providers whose kinds the loaded ones have. */
  get counterparts(): Counterpart[] {
    return this.providers.flatMap(({ replaces = [] }) => replaces);
  }

  kind(kind: GroupKind): Kind | undefined {
    return this.#claims.get(qualifiedKind(kind))?.kind;
  }

  providerOf(kind: GroupKind): Provider | undefined {
    return this.#claims.get(qualifiedKind(kind))?.provider;
  }

  /** By the value of `spec.platform.type`. */
  providerOfPlatform(type: string | undefined): Provider | undefined {
    return this.providers.find(({ platform }) => platform !== undefined && platform.type === type);
  }

  hooksOf(kind: GroupKind): KindHooks {
    return this.#hooks.get(qualifiedKind(kind)) ?? { kind };
  }

  kindsWith(test: (hooks: KindHooks) => unknown): Kind[] {
    return this.kinds.filter((kind) => test(this.hooksOf(kind)));
  }

  referencesOf(object: Manifest | KubeObject): Reference[] {
    return [...coreReferences(object), ...(this.hooksOf(typeOf(object)).references?.(object as KubeObject) ?? [])];
  }

  /** The cluster that an object is or belongs to, if it names one. */
  clusterOf(object: { apiVersion: string; kind: string; metadata: DraftMeta }) {
    const { role, partOf = Cluster } = this.hooksOf(typeOf(object));
    const name = role === "cluster" ? object.metadata.name : clusterNameOf(object);
    return name === undefined ? undefined : { type: partOf, ref: beside(object, name) };
  }

  /** An InfraCluster as providers are shown it. */
  providerView(infra: ContractObject | undefined): ContractObject | undefined {
    return infra && (this.hooksOf(typeOf(infra)).providerView?.(infra) ?? infra);
  }

  /** Why nothing may be created from this object. A kind that nobody here claims is its own provider's business. */
  refusalOf(object: KubeObject | undefined): string | undefined {
    const kind = object && this.kind(typeOf(object));
    return kind && refusalOf(kind, object);
  }

  #register(provider: Provider): void {
    const { name, contractVersion, kinds } = provider;
    if (contractVersion !== CONTRACT_VERSION) {
      const outdated = contractVersion > CONTRACT_VERSION ? "Ironherd" : "the provider";
      throw new InputError(
        `the provider ${name} is written for contract ${contractVersion}, and this Ironherd has ${CONTRACT_VERSION}: upgrade ${outdated}`,
      );
    }
    for (const kind of kinds) {
      const earlier = this.#claims.get(qualifiedKind(kind));
      if (earlier) {
        throw new InputError(
          `both ${earlier.provider?.name ?? "core"} and ${name} claim ${qualifiedKind(kind)}: load only one`,
        );
      }
      this.#claims.set(qualifiedKind(kind), { kind, provider });
    }
    const { platform } = provider;
    const rival = this.providers.find(
      (other) =>
        other !== provider &&
        platform &&
        (other.platform?.type === platform.type || other.platform?.field === platform.field),
    );
    if (rival)
      throw new InputError(`both ${name} and ${rival.name} claim the platform ${platform?.type}: load only one`);
    if (platform && !(provider.machine && provider.cluster))
      throw new InputError(`the provider ${name} offers a platform, which needs a machine and a cluster actuator`);
    const unlisted = [provider.machine, provider.cluster, provider.bootstrap, provider.controlPlane]
      .map((contract) => contract?.kind)
      .find((kind) => kind && !kinds.includes(kind));
    if (unlisted)
      throw new InputError(`the provider ${name} acts on ${unlisted.kind} but does not list it in its kinds`);
  }
}
