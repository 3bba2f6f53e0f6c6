import type { ContractVersion } from "../api/kind.ts";
import { ConfigMap, CustomResourceDefinition, Secret } from "../api/kinds/builtin.ts";
import { CLUSTER_API, labelOf, qualifiedKind, sameKind } from "../api/meta.ts";
import type { GroupKind, KubeObject, ResourceType } from "../api/object.ts";
import { ignoring } from "../store/errors.ts";
import type { Store } from "../store/store.ts";
import type { Clock } from "./clock.ts";
import { ExpiringCache } from "./expiring-cache.ts";

const CONTRACTS_NEWEST_FIRST = ["v1beta2", "v1beta1"] as const;
/** A kind that is not served may be installed at any time. */
const EXPIRY = { keepValueMs: (type: ResourceType | undefined) => (type ? Infinity : 10_000) };

/** Finds how a store serves a kind that an object names by group and kind alone. */
export class RESTMapper {
  readonly #store: Store;
  readonly #known: readonly ResourceType[];
  readonly #answers: ExpiringCache<ResourceType | undefined>;

  /** @internal */
  constructor(store: Store, clock: Clock, known: readonly ResourceType[]) {
    this.#store = store;
    this.#answers = new ExpiringCache(clock);
    this.#known = [...known, Secret, ConfigMap];
  }

  /** Undefined where the store does not serve the kind. */
  resolve<T extends KubeObject = KubeObject>(kind: GroupKind): Promise<ResourceType<T> | undefined> {
    const answer = this.#answers.get(qualifiedKind(kind), () => this.#discover(kind), EXPIRY);
    return answer as Promise<ResourceType<T> | undefined>;
  }

  async contractOf(kind: GroupKind): Promise<ContractVersion | undefined> {
    return ((await this.resolve(kind)) as { contract?: ContractVersion } | undefined)?.contract;
  }

  async #discover({ group, kind }: GroupKind): Promise<ResourceType | undefined> {
    const known = this.#known.find((type) => sameKind(type, { group, kind }));
    if (known && (this.#store.home === "embedded" || (await this.#store.discover(known)))) return known;

    const preferred = await this.#store.discover({ group, kind });
    const { version, contract } = (preferred && (await this.#contractVersion(preferred))) ?? {};
    const type = version ? await this.#store.discover({ group, kind, version }) : undefined;
    return type ? Object.assign({ contract }, type) : preferred;
  }

  /** Reads the CRD's contract label, which lists the versions that implement each generation of the contract. */
  async #contractVersion({ plural, group }: ResourceType) {
    if (!group.includes(".")) return undefined;
    const crd = await this.#store
      .get(CustomResourceDefinition, { name: `${plural}.${group}` })
      .catch(ignoring("Forbidden"));
    const labelled = CONTRACTS_NEWEST_FIRST.map((contract) => ({
      contract,
      version: crd && labelOf(crd, `${CLUSTER_API}/${contract}`)?.split("_").at(-1),
    }));
    return labelled.find(({ version }) => version);
  }
}
