import { ConfigMap, CustomResourceDefinition, Secret } from "../api/kinds/builtin.ts";
import { CLUSTER_API } from "../api/names.ts";
import { type GroupKind, type KubeObject, labelOf, qualifiedKind, type ResourceType, sameKind } from "../api/object.ts";
import { ignoring } from "../store/errors.ts";
import type { Store } from "../store/store.ts";
import type { Clock } from "./clock.ts";

const CONTRACTS_NEWEST_FIRST = ["v1beta2", "v1beta1"];
const ABSENCE_HOLDS_MS = 10_000;

/** Finds how a store serves a kind that an object names by group and kind alone. */
export class RESTMapper {
  readonly #store: Store;
  readonly #clock: Clock;
  readonly #known: readonly ResourceType[];
  readonly #answers = new Map<string, Promise<ResourceType | undefined>>();
  readonly #missedAt = new Map<string, number>();

  /** @internal */
  constructor(store: Store, clock: Clock, known: readonly ResourceType[]) {
    this.#store = store;
    this.#clock = clock;
    this.#known = [...known, Secret, ConfigMap];
  }

  /** Undefined where the store does not serve the kind. */
  resolve<T extends KubeObject = KubeObject>(kind: GroupKind): Promise<ResourceType<T> | undefined> {
    const name = qualifiedKind(kind);
    const outdated = this.#clock.now() - (this.#missedAt.get(name) ?? Infinity) > ABSENCE_HOLDS_MS;
    let answer = this.#answers.get(name);
    if (!answer || outdated) {
      this.#missedAt.delete(name);
      answer = this.#discover(kind);
      this.#answers.set(name, answer);
      answer.then(
        (type) => type ?? this.#missedAt.set(name, this.#clock.now()),
        () => this.#answers.delete(name),
      );
    }
    return answer as Promise<ResourceType<T> | undefined>;
  }

  async #discover({ group, kind }: GroupKind): Promise<ResourceType | undefined> {
    const known = this.#known.find((type) => sameKind(type, { group, kind }));
    if (known && (this.#store.home === "embedded" || (await this.#store.discover(known)))) return known;

    const preferred = await this.#store.discover({ group, kind });
    const version = preferred && (await this.#contractVersion(preferred));
    return (version && (await this.#store.discover({ group, kind, version }))) || preferred;
  }

  /** Reads the CRD's contract label, which lists the versions that implement each generation of the contract. */
  async #contractVersion({ plural, group }: ResourceType): Promise<string | undefined> {
    if (!group.includes(".")) return undefined;
    const crd = await this.#store
      .get(CustomResourceDefinition, { name: `${plural}.${group}` })
      .catch(ignoring("Forbidden"));
    const labels = CONTRACTS_NEWEST_FIRST.map((contract) => crd && labelOf(crd, `${CLUSTER_API}/${contract}`));
    return labels.find(Boolean)?.split("_").at(-1);
  }
}
