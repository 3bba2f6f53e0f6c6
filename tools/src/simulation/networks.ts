// The cloud's networks. A search shows one only once it has settled.

export interface Network {
  name: string;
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
  #made = 0;

  constructor(times: Times, repeatable: boolean) {
    this.#times = times;
    this.repeatable = repeatable;
  }

  create(identity: string): Network {
    const earlier = [...this.all].find((network) => network.identity === identity);
    if (earlier && !this.repeatable) return earlier;
    const network = { name: `network ${++this.#made}`, identity, settledAt: this.#times.settlingTime() };
    this.all.add(network);
    this.onCreate(network);
    return network;
  }

  visible(): Network[] {
    return [...this.all].filter(({ settledAt }) => this.#times.now() >= settledAt);
  }

  search(identity: string): Network[] {
    return this.visible().filter((network) => network.identity === identity);
  }

  delete(identity: string): void {
    for (const network of this.search(identity)) this.all.delete(network);
  }
}
