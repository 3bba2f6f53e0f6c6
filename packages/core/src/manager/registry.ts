import { type ContractObject, isExternallyManaged } from "../api/contract.ts";
import { InputError } from "../api/errors.ts";
import type { Kind, Reference } from "../api/kind.ts";
import { Cluster } from "../api/kinds/cluster.ts";
import { clusterNameOf, coreReferences } from "../api/kinds/core.ts";
import { beside, qualifiedKind, typeOf } from "../api/meta.ts";
import type { GroupKind, KubeObject, Manifest } from "../api/object.ts";
import { refusalOf } from "../api/validate.ts";
import { coreModule } from "../controllers/module.ts";
import { hostedModule } from "../modules/hosted/module.ts";
import { ipamModule } from "../modules/ipam/module.ts";
import { topologyModule } from "../modules/topology/module.ts";
import { FOREIGN_KINDS } from "../sdk/foreign-kinds.ts";
import type { KindHooks } from "../sdk/hooks.ts";
import { classTemplateOf } from "../sdk/kinds/infrastructure.ts";
import { CONTRACT_VERSION, type KindRegistry, type Provider } from "../sdk/provider.ts";
import type { Counterpart } from "../sdk/upstream.ts";

/** The hooks that follow from a provider's contracts. */
const hooksOfContracts = ({ kinds, cluster, machine, pool, controlPlane, move }: Provider): KindHooks[] =>
  kinds.map((kind) => {
    const roles = { infraCluster: cluster, infraMachine: machine, infraPool: pool, controlPlane };
    const role = (Object.keys(roles) as (keyof typeof roles)[]).find((name) => roles[name]?.kind === kind);
    const callsCloud = role !== undefined && role !== "controlPlane";
    return {
      kind,
      ...(role && { role }),
      ...(move?.references && {
        references: (object: KubeObject) => move.references!(object as KubeObject & Manifest),
        holdsCredentials: callsCloud || move.holders?.includes(kind),
      }),
      move: {
        unsettled: (object) => move?.unsettled?.(object as KubeObject & Manifest),
        ...(callsCloud && { reportsPause: (object: KubeObject) => !isExternallyManaged(object) }),
      },
    };
  });

export class Registry implements KindRegistry {
  readonly providers: readonly Provider[];
  readonly #claims = new Map<string, { kind: Kind; provider?: Provider }>();
  readonly #hooks = new Map<string, KindHooks>();

  constructor(providers: readonly Provider[] = []) {
    this.providers = [...new Set(providers)];
    const builtIn = [coreModule(this), hostedModule(this), topologyModule(this), ipamModule];
    for (const kind of builtIn.flatMap(({ kinds }) => kinds)) this.#claims.set(qualifiedKind(kind), { kind });
    for (const provider of this.providers) this.#register(provider);
    for (const provider of this.providers) this.#addClassTemplates(provider);
    const own = this.providers.flatMap((provider) => [...hooksOfContracts(provider), ...(provider.hooks ?? [])]);
    // A later hook replaces an earlier one of the same name and kind.
    for (const hooks of [...FOREIGN_KINDS, ...builtIn.flatMap((module) => module.hooks), ...own]) {
      const earlier = this.hooksOf(hooks.kind);
      const groups = { apply: { ...earlier.apply, ...hooks.apply }, move: { ...earlier.move, ...hooks.move } };
      this.#hooks.set(qualifiedKind(hooks.kind), { ...earlier, ...hooks, ...groups });
    }
  }

  get kinds(): Kind[] {
    return [...this.#claims.values()].map(({ kind }) => kind);
  }

  get counterparts(): Counterpart[] {
    return this.providers.flatMap(({ replaces = [] }) => replaces);
  }

  kind(kind: GroupKind): Kind | undefined {
    return this.#claims.get(qualifiedKind(kind))?.kind;
  }

  providerOf(kind: GroupKind): Provider | undefined {
    return this.#claims.get(qualifiedKind(kind))?.provider;
  }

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

  clusterOf(object: Pick<Manifest, "apiVersion" | "kind" | "metadata">) {
    const { role, partOf = Cluster } = this.hooksOf(typeOf(object));
    const name = role === "cluster" ? object.metadata.name : clusterNameOf(object);
    return name === undefined ? undefined : { type: partOf, ref: beside(object, name) };
  }

  providerView(infra: ContractObject | undefined): ContractObject | undefined {
    return infra && (this.hooksOf(typeOf(infra)).providerView?.(infra) ?? infra);
  }

  refusalOf(object: KubeObject | undefined): string | undefined {
    const kind = object && this.kind(typeOf(object));
    return kind && refusalOf(kind, object);
  }

  #addClassTemplates(provider: Provider): void {
    for (const contract of [provider.cluster, provider.pool, provider.controlPlane]) {
      const kind = contract && classTemplateOf(contract.kind);
      if (kind && !this.kind(kind)) this.#claims.set(qualifiedKind(kind), { kind, provider });
    }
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
      const id = qualifiedKind(kind);
      const earlier = this.#claims.get(id);
      if (earlier)
        throw new InputError(`both ${earlier.provider?.name ?? "core"} and ${name} claim ${id}: load only one`);
      this.#claims.set(id, { kind, provider });
    }
    const { platform } = provider;
    const clashes = ({ platform: other }: Provider) =>
      other?.type === platform?.type || other?.field === platform?.field;
    const clash = platform && this.providers.find((other) => other !== provider && clashes(other));
    if (clash)
      throw new InputError(`both ${name} and ${clash.name} claim the platform ${platform.type}: load only one`);
    if (platform && !(provider.machine && provider.cluster))
      throw new InputError(`the provider ${name} offers a platform, which needs a machine and a cluster actuator`);
    const unlisted = [provider.machine, provider.cluster, provider.pool, provider.bootstrap, provider.controlPlane]
      .map((contract) => contract?.kind)
      .find((kind) => kind && !kinds.includes(kind));
    if (unlisted)
      throw new InputError(`the provider ${name} acts on ${unlisted.kind} but does not list it in its kinds`);
  }
}

let builtIn: Registry | undefined;

/** For functions whose callers may give no registry. */
export const builtInRegistry = () => (builtIn ??= new Registry());
