// Plans each edit of a pool or a control plane, and holds the engine to that plan.

import { isDeleting, type KubeObject, Machine, type Plan, planManifests, type ResourceType } from "@ironherd/core";
import { namesItsPool } from "./losses.ts";
import { CLUSTER, named } from "./manifests.ts";
import { type Edit, REGISTRY, type Site, USER } from "./site.ts";
import type { World } from "./world.ts";

/**
 * An edit of a cluster that is "settled", or "waiting" for machines to boot, has one outcome. One that is "racing" with
 * the controllers has several, since they may first act on the earlier spec. Only the final size is the same in all.
 */
export type Moment = "settled" | "waiting" | "racing";

interface Prediction {
  moment: Moment;
  plan: Plan;
  machines: Machine[];
}

const nameOf = ({ metadata }: KubeObject) => metadata.name;

export class Plans {
  /** How many plans were made, and how many of each moment were compared with what happened. */
  readonly counts = { made: 0, settled: 0, waiting: 0, racing: 0 };
  readonly #world: World;
  #prediction: Prediction | undefined;

  constructor(world: World) {
    this.#world = world;
  }

  /** No simulated time passes while it plans. It returns the way to record the plan once the edit has been written. */
  async make(site: Site, type: ResourceType, before: KubeObject, after: KubeObject, moment: Moment | undefined) {
    const manifest = { ...after };
    const change = { type, before, manifest, after: manifest, remark: () => ({ file: "", message: "" }) };
    const clock = { now: () => this.#world.timeline.now, after: () => () => {} };
    const prepared = { changes: [change], clusters: [named(CLUSTER)], warnings: [] };
    const plan = await planManifests(prepared, { store: site.store, registry: REGISTRY, clock });
    const machines = site.all(Machine).filter((machine) => !isDeleting(machine));
    this.counts.made++;
    this.#world.timeline.note("PLAN", `${moment ?? "not to be compared"}: ${JSON.stringify(plan.pools)}`);
    return () => void (this.#prediction = moment && { moment, plan, machines });
  }

  /** Whatever else the user does is no part of the plan. */
  hear({ by }: Edit): void {
    if (by === USER) this.discard();
  }

  discard(): void {
    this.#prediction = undefined;
  }

  /** Call it when the cluster is at rest. */
  compare(site: Site): void {
    // Labels that the user has stripped are still to be put back, although the pool looks as declared.
    if (!this.#prediction || !site.all(Machine).every(namesItsPool)) return;
    const { moment, plan, machines } = this.#prediction;
    this.discard();
    this.counts[moment]++;
    const { create, replace, delete: deleted } = plan.totals;
    const planned = (...actions: string[]) =>
      plan.pools.flatMap(({ changes }) => changes.flatMap((one) => (actions.includes(one.action) ? one.machines : [])));
    const now = new Map(site.all(Machine).map((machine) => [nameOf(machine), machine]));
    const gone = machines.filter((machine) => !now.has(nameOf(machine)));
    // Labels count only where the plan names the Machine: a manager also puts back those that the user has stripped.
    const inPlace = (machine: Machine, isPlanned: boolean) =>
      JSON.stringify([machine.spec.deletion?.nodeDrainTimeoutSeconds, isPlanned && machine.metadata.labels]);
    const updated = machines.filter((machine) => {
      const isPlanned = planned("update").includes(nameOf(machine));
      return inPlace(now.get(nameOf(machine)) ?? machine, isPlanned) !== inPlace(machine, isPlanned);
    });

    const require = (what: string, said: unknown, done: unknown) =>
      String(said) === String(done) ||
      this.#world.violate(
        "the engine does what plan said",
        `${what}: planned ${String(said)}, and got ${String(done)}`,
      );
    require("size", machines.length + create - deleted, now.size);
    if (moment === "racing") return;
    require("new Machines", create + replace, now.size - machines.length + gone.length);
    require("Machines that go", planned("replace", "delete").toSorted(), gone.map(nameOf).toSorted());
    require("Machines that are updated", planned("update").toSorted(), updated.map(nameOf).toSorted());
  }
}
