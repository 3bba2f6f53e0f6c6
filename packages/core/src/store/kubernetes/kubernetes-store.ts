import type { Duplex } from "node:stream";
import type { Fields } from "../../api/json.ts";
import { Lease } from "../../api/kinds/builtin.ts";
import { Pod } from "../../api/kinds/workload.ts";
import { apiVersionOf, isDeleting, Label, sameKind } from "../../api/meta.ts";
import type { Draft, GroupKind, KubeObject, ObjectRef, ResourceType } from "../../api/object.ts";
import { formatSelector } from "../../api/selector.ts";
import { ignoring } from "../errors.ts";
import type {
  CallOptions,
  Catalog,
  DeleteOptions,
  EvictOptions,
  ListOptions,
  Page,
  PatchOptions,
  Scope,
  Store,
  WatchEvent,
  WatchOptions,
  WriteOptions,
} from "../store.ts";
import type { ApiServer } from "./api-server.ts";
import { CHANNEL_PROTOCOL, forwardedStream } from "./port-forward.ts";
import { failureOf, OversizedReply, Transport } from "./transport.ts";

/** A page of this many objects fits into one reply, even if each is as large as etcd allows. */
const SHORT_PAGE = 25;

/** Lease calls skip the queue. On a slow server, a leader's own backlog would otherwise make it lose the lease. */
const isUrgent = (type: ResourceType) => sameKind(type, Lease);

const groupPath = (group: string) => (group ? `/apis/${encodeURIComponent(group)}` : "/api");

function pathOf(type: ResourceType, { namespace, name }: Scope, subresource?: string): string {
  const inNamespace = type.namespaced && namespace ? ["namespaces", namespace] : [];
  const steps = [type.version, ...inNamespace, type.plural, name, subresource].filter((step) => step !== undefined);
  if (steps.some((step) => /^\.{0,2}$/.test(step))) throw failureOf(400, { message: `"${name}" is not a name` });
  return [groupPath(type.group), ...steps.map(encodeURIComponent)].join("/");
}

function selectorsOf({ name, fields, selector, exclude }: ListOptions) {
  const { namespaces = [], clusters = [] } = exclude ?? {};
  const equal = Object.entries({ ...fields, ...(name && { "metadata.name": name }) }).map(
    ([path, value]) => `${path}=${value.replaceAll(/[\\,=]/g, "\\$&")}`,
  );
  const others = clusters.length > 0 && `${Label.clusterName} notin (${clusters.join(",")})`;
  return {
    labelSelector: [selector && formatSelector(selector), others].filter(Boolean).join(","),
    fieldSelector: [...equal, ...namespaces.map((namespace) => `metadata.namespace!=${namespace}`)].join(","),
  };
}

const writeRequest = ({ dryRun, strict, signal }: WriteOptions) => ({
  query: {
    fieldManager: "ironherd",
    dryRun: dryRun ? "All" : undefined,
    fieldValidation: strict ? "Strict" : undefined,
  },
  signal,
});

/** `managedFields` are often most of an object's bytes, and nothing here reads them. */
function slim<T extends KubeObject>(json: unknown): T {
  const object = json as T & { metadata: { managedFields?: unknown } };
  delete object.metadata.managedFields;
  return object;
}

interface ResourceList {
  resources: { name: string; kind: string; namespaced: boolean; verbs: string[] }[];
}

interface ApiGroup {
  name: string;
  preferredVersion: { version: string };
  versions: { version: string }[];
}

const preferredFirst = ({ preferredVersion, versions }: ApiGroup) => [
  ...new Set([preferredVersion, ...versions].map(({ version }) => version)),
];

export class KubernetesStore implements Store {
  readonly home = "kubernetes";
  readonly location: string;
  readonly defaultNamespace: string;
  readonly #transport: Transport;

  constructor(server: ApiServer) {
    this.location = `the cluster at ${server.url}${server.context ? ` (context ${server.context})` : ""}`;
    this.defaultNamespace = server.namespace ?? "default";
    this.#transport = new Transport(server);
  }

  async discover({ group, kind, version: wanted }: GroupKind & { version?: string }, options: CallOptions = {}) {
    for (const version of wanted ? [wanted] : await this.#versionsOf(group, options)) {
      const found = (await this.#served(group, version, options)).find(({ type }) => type.kind === kind);
      if (found) return found.type;
    }
    return undefined;
  }

  async catalog(options: CallOptions = {}): Promise<Catalog> {
    const { groups = [] } = (await this.#find<{ groups: ApiGroup[] }>("/apis", options)) ?? {};
    const apis = groups.flatMap((group) => preferredFirst(group).map((version) => ({ group: group.name, version })));
    const silent: string[] = [];
    const served = await Promise.all([
      this.#served("", "v1", options),
      ...apis.map(async ({ group, version }) => {
        const found = await this.#served(group, version, options).catch(ignoring("Unavailable"));
        if (!found) silent.push(apiVersionOf({ group, version }));
        return found ?? [];
      }),
    ]);
    const types = served
      .flat()
      .filter(({ verbs }) => ["list", "create", "delete"].every((verb) => verbs.includes(verb)))
      .map(({ type }) => type);
    return { types: types.filter((type) => types.find((first) => sameKind(first, type)) === type), silent };
  }

  async get<T extends KubeObject>(type: ResourceType<T>, ref: ObjectRef, options: CallOptions = {}) {
    const found = await this.#find<T>(pathOf(type, ref), options, isUrgent(type));
    return found && slim<T>(found);
  }

  async list<T extends KubeObject>(type: ResourceType<T>, options: ListOptions = {}): Promise<Page<T>> {
    try {
      return await this.#page(type, options);
    } catch (error) {
      // A page of large Secrets can exceed the reply limit, so a shorter page is tried.
      const { limit = 0 } = options;
      if (!(error instanceof OversizedReply) || limit <= SHORT_PAGE) throw error;
      return this.#page(type, { ...options, limit: SHORT_PAGE });
    }
  }

  async #page<T extends KubeObject>(type: ResourceType<T>, options: ListOptions): Promise<Page<T>> {
    const { items, metadata } = (await this.#transport.call({
      method: "GET",
      path: pathOf(type, { namespace: options.namespace }),
      query: {
        ...selectorsOf(options),
        limit: options.limit,
        continue: options.continue,
      },
      signal: options.signal,
    })) as { items: object[] | null; metadata: { resourceVersion: string; continue?: string } };
    // Items of Kubernetes' own kinds arrive without these two.
    const typeFields = { apiVersion: apiVersionOf(type), kind: type.kind };
    return {
      items: (items ?? []).map((item) => slim<T>({ ...typeFields, ...item })),
      resourceVersion: metadata.resourceVersion,
      continue: metadata.continue || undefined,
    };
  }

  async *watch<T extends KubeObject>(type: ResourceType<T>, options: WatchOptions): AsyncGenerator<WatchEvent<T>> {
    const { namespace, resourceVersion, timeoutSeconds, signal } = options;
    const query = {
      watch: "true",
      allowWatchBookmarks: "true",
      ...selectorsOf(options),
      resourceVersion,
      timeoutSeconds,
    };
    const accept = options.metadataOnly ? "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1" : undefined;
    const events = this.#transport.stream({ method: "GET", path: pathOf(type, { namespace }), query, accept, signal });
    for await (const event of events as AsyncIterable<{ type: string; object: T & { code?: number } }>) {
      if (event.type === "ERROR") throw failureOf(event.object.code ?? 500, event.object);
      if (event.type === "BOOKMARK") yield { type: "bookmark", resourceVersion: event.object.metadata.resourceVersion };
      else yield { type: event.type === "DELETED" ? "deleted" : "applied", object: slim<T>(event.object) };
    }
  }

  async create<T extends KubeObject>(type: ResourceType<T>, draft: Draft<T>, options: WriteOptions = {}) {
    const path = pathOf(type, { namespace: draft.metadata.namespace });
    const body = { ...draft, apiVersion: apiVersionOf(type), kind: type.kind };
    return slim<T>(await this.#transport.call({ method: "POST", path, body, ...writeRequest(options) }));
  }

  async patch<T extends KubeObject>(type: ResourceType<T>, ref: ObjectRef, patch: Fields, options: PatchOptions = {}) {
    const path = pathOf(type, ref, options.subresource);
    const request = { path, body: patch, urgent: isUrgent(type), ...writeRequest(options) };
    return slim<T>(await this.#transport.call({ method: "PATCH", ...request }));
  }

  async delete<T extends KubeObject>(type: ResourceType<T>, ref: ObjectRef, options: DeleteOptions = {}) {
    const { uid, resourceVersion, signal } = options;
    const body = { propagationPolicy: "Background", preconditions: { uid, resourceVersion } };
    const reply = await this.#transport
      .call({ method: "DELETE", path: pathOf(type, ref), body, signal })
      .catch(ignoring("NotFound"));
    const remaining = reply === undefined ? undefined : slim<T>(reply);
    return remaining && isDeleting(remaining) ? remaining : undefined;
  }

  async evict({ namespace, name }: ObjectRef, { uid, gracePeriodSeconds, signal }: EvictOptions = {}): Promise<void> {
    const deleteOptions = { gracePeriodSeconds, preconditions: { uid } };
    const body = { apiVersion: "policy/v1", kind: "Eviction", metadata: { namespace, name }, deleteOptions };
    const path = pathOf(Pod, { namespace, name }, "eviction");
    await this.#transport.call({ method: "POST", path, body, signal, noRetry: true });
  }

  async forward(pod: ObjectRef, port: number, { signal }: CallOptions = {}): Promise<Duplex> {
    const path = `${pathOf(Pod, pod, "portforward")}?ports=${port}`;
    return this.#transport.upgrade(path, CHANNEL_PROTOCOL, (socket) => forwardedStream(socket, signal));
  }

  close(): Promise<void> {
    return this.#transport.close();
  }

  async #find<T>(path: string, { signal }: CallOptions, urgent = false): Promise<T | undefined> {
    const reply = await this.#transport.call({ method: "GET", path, signal, urgent }).catch(ignoring("NotFound"));
    return reply as T | undefined;
  }

  async #served(group: string, version: string, options: CallOptions) {
    const path = `${groupPath(group)}/${encodeURIComponent(version)}`;
    const { resources = [] } = (await this.#find<ResourceList>(path, options)) ?? {};
    return resources
      .filter(({ name }) => !name.includes("/"))
      .map(({ name: plural, kind, namespaced, verbs }) => {
        const hasStatus = resources.some(({ name }) => name === `${plural}/status`);
        return { type: { group, version, kind, plural, namespaced, hasStatus }, verbs };
      });
  }

  async #versionsOf(group: string, options: CallOptions): Promise<string[]> {
    if (!group) return ["v1"];
    const found = await this.#find<ApiGroup>(groupPath(group), options);
    return found ? preferredFirst(found) : [];
  }
}
