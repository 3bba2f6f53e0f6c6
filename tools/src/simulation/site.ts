import {
  ConfigMap,
  isDeleting,
  type KubeObject,
  Namespace,
  Registry,
  type ResourceType,
  Secret,
  type Store,
} from "@ironherd/core";
import { simulatedProvider } from "@ironherd/core/testing";
import kubeadm from "@ironherd/provider-kubeadm";
import type { World } from "./world.ts";

export const REGISTRY = new Registry([simulatedProvider, kubeadm]);

const TYPES: ResourceType[] = [Namespace, Secret, ConfigMap, ...REGISTRY.kinds];

export const USER = "user";

export interface Change {
  at: number;
  revision: number;
  type: "applied" | "deleted";
  object: KubeObject;
}

export interface Edit {
  site: Site;
  by: string;
  before: KubeObject | undefined;
  after: KubeObject | undefined;
}

/** All that has happened to the objects of one kind. */
class History {
  readonly objects = new Map<string, KubeObject>();
  readonly changes: Change[] = [];
  readonly watchers = new Set<() => void>();
}

/** An embedded store, and a ledger of its changes: watches are served from that, and invariants read it. */
export class Site {
  readonly name: string;
  readonly store: Store;
  /** Managers meet at a Lease, as on Kubernetes, and not at the embedded store's lock. */
  readonly remote: boolean;
  revision = 1;
  onEdit: (edit: Edit) => void = () => {};
  readonly #world: World;
  readonly #histories = new Map<string, History>();

  constructor(world: World, name: string, store: Store, remote: boolean) {
    this.#world = world;
    this.name = name;
    this.store = store;
    this.remote = remote;
  }

  historyOf({ kind }: { kind: string }): History {
    return this.#histories.get(kind) ?? this.#histories.set(kind, new History()).get(kind)!;
  }

  all<T extends KubeObject>(type: ResourceType<T>): T[] {
    return [...this.historyOf(type).objects.values()] as T[];
  }

  get<T extends KubeObject>(type: ResourceType<T>, name: string): T | undefined {
    return this.all(type).find(({ metadata }) => metadata.name === name);
  }

  typeOf({ kind }: KubeObject): ResourceType {
    return TYPES.find((type) => type.kind === kind)!;
  }

  /** Of an unfinished move away from here. */
  get phaseOfMove(): string | undefined {
    return /"phase":"(\w+)"/.exec(this.get(ConfigMap, "ironherd-move")?.data?.journal ?? "")?.[1];
  }

  everything(): KubeObject[] {
    return [...this.#histories.values()].flatMap(({ objects }) => [...objects.values()]);
  }

  /** Every write goes through here, one in each step. */
  async write<T extends KubeObject | undefined>(by: string, write: (store: Store) => Promise<T>): Promise<T> {
    const object = await write(this.store);
    if (!object || (isDeleting(object) && !object.metadata.finalizers)) await this.#catchUp(by);
    else if (Number(object.metadata.resourceVersion) > this.revision) this.#enter(by, "applied", object);
    return object;
  }

  /** A removal may take dependants of any kind with it. */
  async #catchUp(by: string): Promise<void> {
    const head = (await this.store.list(Namespace, { limit: 1 })).resourceVersion;
    if (Number(head) === this.revision) return;
    const missed: Pick<Change, "type" | "object">[] = [];
    for (const type of (await this.store.catalog()).types) {
      for await (const event of this.store.watch(type, { resourceVersion: String(this.revision) })) {
        if (event.type === "bookmark") break;
        missed.push(event);
        if (event.object.metadata.resourceVersion === head) break;
      }
    }
    missed.sort((a, b) => Number(a.object.metadata.resourceVersion) - Number(b.object.metadata.resourceVersion));
    for (const { type, object } of missed) this.#enter(by, type, object);
  }

  #enter(by: string, type: Change["type"], object: KubeObject): void {
    const { timeline } = this.#world;
    const { namespace, name, uid, resourceVersion } = object.metadata;
    const key = `${namespace}/${name}`;
    const { objects, changes, watchers } = this.historyOf(object);
    const before = objects.get(key);
    const after = type === "applied" ? object : undefined;
    this.revision = Number(resourceVersion);
    changes.push({ at: timeline.now, revision: this.revision, type, object });
    if (after) objects.set(key, after);
    else objects.delete(key);

    const verb = !after
      ? "removes"
      : !before
        ? "creates"
        : isDeleting(after) > isDeleting(before)
          ? "deletes"
          : "writes";
    timeline.note(
      by,
      `${verb} ${object.kind} ${name} in ${this.name} (${uid.slice(0, 8)}, version ${resourceVersion})`,
    );
    this.onEdit({ site: this, by, before, after });
    for (const wake of watchers) wake();
  }
}
