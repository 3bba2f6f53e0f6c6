import { type Manager, Registry, startManager } from "@ironherd/core";
import kubeadm from "@ironherd/provider-kubeadm";
import type { Cloud } from "./cloud.ts";
import { KUBEADM } from "./control-plane.ts";
import { linkTo } from "./link.ts";
import { Process } from "./process.ts";
import { providerFor } from "./provider.ts";
import type { Site } from "./site.ts";
import type { World } from "./world.ts";

export interface Stage {
  world: World;
  cloud: Cloud;
  /** The workload cluster. */
  nodes: Site;
  /** Hears of everything that a process does to the cloud, or as a site's manager to the objects. */
  onAct: (process: Process, site: Site, what: string) => void;
}

/** What the engine needs to run in this process, on behalf of this site. */
export function engineParts({ world, cloud, nodes, onAct }: Stage, process: Process, site: Site) {
  const onChange = (what: string) => onAct(process, site, what);
  const provider = providerFor({ world, process, cloud, onChange, nodes: linkTo({ world, process, site: nodes }) });
  return {
    registry: new Registry(world.style === KUBEADM ? [provider, kubeadm] : [provider]),
    clock: process.clock,
    log: process.log,
    env: {},
    stateDirectory: "",
  };
}

/** Keeps so many managers running at a site, as a Deployment would. */
export class Managers {
  readonly running = new Map<Process, Manager>();
  readonly #stage: Stage;
  readonly #site: Site;
  #wanted = 0;
  #started = 0;

  constructor(stage: Stage, site: Site) {
    this.#stage = stage;
    this.#site = site;
  }

  scale(wanted: number): void {
    this.#wanted = wanted;
    while (this.running.size < wanted) this.#start();
    for (const process of [...this.running.keys()].slice(wanted)) this.stop(process);
  }

  stop(process: Process): void {
    void this.running.get(process)?.stop();
  }

  /** For good. */
  crash(): void {
    this.#wanted = 0;
    for (const process of this.running.keys()) process.end("crashes");
  }

  #start(): void {
    const { world, onAct } = this.#stage;
    const site = this.#site;
    const process = new Process(world, `${site.name}-manager-${++this.#started}`);
    const store = linkTo({ world, process, site }, (what) => onAct(process, site, what));
    const manager = startManager({ ...engineParts(this.#stage, process, site), store, leaseSeconds: 30 });
    this.running.set(process, manager);
    void manager.stopped.then(() => process.end("exits"));
    process.onEnd(() => {
      this.running.delete(process);
      world.timeline.after(world.random.between(1, 5_000), () => this.running.size < this.#wanted && this.#start());
    });
  }
}
