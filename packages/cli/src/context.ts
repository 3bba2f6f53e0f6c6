// Opens the store and loads the registry that the global options name.

import {
  chooseStore,
  cloudConfigProvider,
  findKind,
  findObject,
  loadProviders,
  openStore,
  Registry,
  type StoreAddress,
  storeExists,
  type Target,
} from "@ironherd/core/engine";
import { HostedCluster, InputError, openEmbeddedStore, type Store } from "@ironherd/core/provider";
import { simulatedProvider } from "@ironherd/core/testing";
import { type Config, readConfig } from "./config.ts";
import type { Format } from "./output/data.ts";

export interface GlobalOptions {
  state?: string;
  kubeconfig?: string;
  context?: string;
  namespace?: string;
  output?: Format | "wide" | "mermaid" | "markdown" | "name" | `jsonpath=${string}`;
  provider?: string[];
  withoutProvider?: string[];
  config?: string;
}

const BUILT_IN = [simulatedProvider, cloudConfigProvider];

/** From the config file and the flags together. */
export function providersOf({ config, provider = [], withoutProvider = [] }: GlobalOptions): Config {
  const { providers, withoutProviders } = readConfig(config);
  return { providers: [...providers, ...provider], withoutProviders: [...withoutProviders, ...withoutProvider] };
}

/** The simulated provider is loaded for a Kubernetes store only on request. */
export async function loadRegistry(options: GlobalOptions, home: Store["home"]): Promise<Registry> {
  const { providers: asked, withoutProviders: without } = providersOf(options);
  const named = asked.filter((name) => !BUILT_IN.some((provider) => provider.name === name));
  const builtIn = BUILT_IN.filter(
    (provider) => asked.includes(provider.name) || (provider === simulatedProvider && home === "embedded"),
  );
  return new Registry([...(await loadProviders({ beside: import.meta.dirname, named, without })), ...builtIn]);
}

export class CommandContext {
  readonly options: GlobalOptions;
  readonly registry: Registry;
  readonly #address: StoreAddress;
  #store: Store;
  /** True while an empty store replaces an embedded one that does not exist, so that reading does not create it. */
  #placeholder: boolean;

  private constructor(
    options: GlobalOptions,
    address: StoreAddress,
    registry: Registry,
    store: Store,
    placeholder: boolean,
  ) {
    this.options = options;
    this.registry = registry;
    this.#address = address;
    this.#store = store;
    this.#placeholder = placeholder;
  }

  static async with<T>(options: GlobalOptions, work: (context: CommandContext) => Promise<T>): Promise<T> {
    const address = chooseStore(options, process.env);
    const placeholder = !storeExists(address);
    const registry = await loadRegistry(options, address.home);
    const context = new CommandContext(
      options,
      address,
      registry,
      await (placeholder ? openEmbeddedStore() : openStore(address)),
      placeholder,
    );
    try {
      return await work(context);
    } finally {
      await context.#store.close();
    }
  }

  get store(): Store {
    return this.#store;
  }

  /** False for an embedded store that has yet to be made. */
  get exists(): boolean {
    return !this.#placeholder;
  }

  get location(): string {
    return this.#address.home === "embedded"
      ? `the embedded store in ${this.#address.directory}`
      : this.#store.location;
  }

  get namespace(): string {
    return this.options.namespace ?? this.#store.defaultNamespace;
  }

  /** What the engine needs to run here. */
  get engine() {
    const stateDirectory = this.#address.home === "embedded" ? this.#address.directory : undefined;
    return { store: this.#store, registry: this.registry, stateDirectory };
  }

  /** Creates the embedded store if it does not exist. Call it before the first write. */
  async openForWriting(): Promise<void> {
    if (!this.#placeholder) return;
    const placeholder = this.#store;
    this.#store = await openStore(this.#address);
    this.#placeholder = false;
    await placeholder.close();
  }

  /** A Cluster, or else a HostedCluster. */
  async findCluster(name: string): Promise<Target> {
    const ref = { namespace: this.namespace, name };
    const hosted = await this.#store.get(HostedCluster, ref).catch(() => undefined);
    return this.find(hosted ? HostedCluster.kind : "cluster", name);
  }

  /** Also finds the kinds of other projects that the embedded store keeps, as kubectl cannot reach those. */
  async kind(word: string): Promise<ReturnType<typeof findKind>> {
    return findKind(this.registry, word, this.#store.home === "embedded" ? (await this.#store.catalog()).types : []);
  }

  /** The name in `KIND NAME` or `KIND/NAME`, if the kind is one of the kinds of cluster. */
  async clusterNameIn(first: string, second: string | undefined): Promise<string | undefined> {
    const { kind, name } = splitTarget(first, second);
    return name && this.registry.hooksOf(await this.kind(kind)).role === "cluster" ? name : undefined;
  }

  /** From `KIND NAME` or `KIND/NAME`. */
  async find(first: string, second: string | undefined): Promise<Target> {
    const { kind, name } = splitTarget(first, second);
    if (name === undefined) throw new InputError(`say which ${kind}: give its name`);
    const type = await this.kind(kind);
    const target = await findObject(this.#store, type, { namespace: this.namespace, name }, this.registry);
    if (!target)
      throw new Error(
        `${type.kind} ${type.namespaced ? `${this.namespace}/` : ""}${name} does not exist in ${this.location}`,
      );
    return target;
  }
}

export function splitTarget(first: string, second: string | undefined): { kind: string; name?: string } {
  const [kind = "", name = second, ...rest] = first.split("/");
  if (rest.length > 0 || name === "" || (first.includes("/") && second !== undefined))
    throw new InputError("give KIND NAME or KIND/NAME");
  return { kind, name };
}
