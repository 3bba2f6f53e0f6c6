import type { Managers } from "./managers.ts";
import type { Site } from "./site.ts";

/** The management clusters of one run. */
export class Sites {
  /** The two between which the cluster moves. */
  readonly live: Site[];
  readonly standbys = new Set<Site>();
  /** Opened beforehand, since opening a store waits for real time. */
  readonly #spare: Site[];
  readonly #managersAt: (site: Site) => Managers;

  constructor(sites: readonly Site[], managersAt: (site: Site) => Managers) {
    this.live = sites.slice(0, 2);
    this.#spare = sites.slice(2);
    this.#managersAt = managersAt;
  }

  openStandby(): Site {
    const site = this.#spare.shift()!;
    this.standbys.add(site);
    return site;
  }

  /** Returns the empty site that takes its place. */
  replace(lost: Site): Site {
    this.close(lost);
    return (this.live[this.live.indexOf(lost)] = this.#spare.shift()!);
  }

  /** Its managers die with it, and what they had sent to the cloud still arrives. */
  close(site: Site): void {
    site.onEdit = () => {};
    this.#managersAt(site).crash();
  }
}
