import { InputError } from "../api/errors.ts";
import type { Kind, Reference } from "../api/kind.ts";
import { coreKinds, coreReferences } from "../api/kinds/core.ts";
import { type GroupKind, type KubeObject, type Manifest, qualifiedKind, typeOf } from "../api/object.ts";
import { refusalOf } from "../api/validate.ts";
import { ExternalInfraCluster, HostedCluster } from "../modules/hosted/kinds/hosted-cluster.ts";
import { NodePool } from "../modules/hosted/kinds/node-pool.ts";
import { withPlatforms } from "../modules/hosted/kinds/platform.ts";
import { CONTRACT_VERSION, type Provider } from "./provider.ts";
import type { Counterpart } from "./upstream.ts";

function hostedKindsFor(providers: readonly Provider[]): Kind[] {
  const platforms = providers.flatMap(({ platform }) => platform ?? []);
  const ofClusters = platforms.map((platform) => ({ ...platform, settings: platform.clusterSettings }));
  const ofPools = platforms.map((platform) => ({ ...platform, settings: platform.poolSettings }));
  return [
    withPlatforms(HostedCluster, ofClusters),
    withPlatforms(NodePool, ofPools),
    withPlatforms(ExternalInfraCluster, ofClusters),
  ];
}

/** Core's kinds and the loaded providers', each with exactly one claimant. */
export class Registry {
  readonly providers: readonly Provider[];
  readonly #claims = new Map<string, { kind: Kind; provider?: Provider }>();

  constructor(providers: readonly Provider[] = []) {
    this.providers = [...new Set(providers)];
    for (const kind of coreKinds) this.#claims.set(qualifiedKind(kind), { kind });
    for (const kind of hostedKindsFor(this.providers)) this.#claims.set(qualifiedKind(kind), { kind });
    for (const provider of this.providers) this.#register(provider);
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

  referencesOf(object: Manifest | KubeObject): Reference[] {
    const declared = this.providerOf(typeOf(object))?.move?.references?.(object as Manifest) ?? [];
    return [...coreReferences(object), ...declared];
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
