// The cloud's networks. A search shows one only once it has settled.

export interface Network {
  identity: string;
  settledAt: number;
}

interface Times {
  now: () => number;
  settlingTime: () => number;
}

export class Networks {
  /** As with EC2's VPCs, each request makes another. Otherwise there is one for each identity. */
  readonly repeatable: boolean;
  readonly all = new Set<Network>();
  onCreate: (network: Network) => void = () => {};
  readonly #times: Times;

  constructor(times: Times, repeatable: boolean) {
    this.#times = times;
    this.repeatable = repeatable;
  }

  create(identity: string): Network {
    const earlier = [...this.all].find((network) => network.identity === identity);
    if (earlier && !this.repeatable) return earlier;
    const network = { identity, settledAt: this.#times.settlingTime() };
    this.all.add(network);
    this.onCreate(network);
    return network;
  }

  search(identity: string): Network[] {
    return [...this.all].filter((network) => network.identity === identity && this.#times.now() >= network.settledAt);
  }

  delete(identity: string): void {
    for (const network of this.search(identity)) this.all.delete(network);
  }
}
