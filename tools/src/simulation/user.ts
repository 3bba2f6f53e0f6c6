// What a person does to one cluster. Their edits always arrive; their moves meet the same faults as the managers.

import {
  abortMove,
  Annotation,
  Cluster,
  deleteObject,
  findObject,
  isDeleting,
  type KubeObject,
  Machine,
  MachineHealthCheck,
  move,
  type ResourceType,
} from "@ironherd/core";
import { SimulatedMachine } from "@ironherd/core/testing";
import { KubeadmControlPlane } from "@ironherd/provider-kubeadm";
import { runCommand } from "./command.ts";
import type { Stage } from "./managers.ts";
import { CLUSTER, CONTROL_PLANE, type Draft, healthCheckDraft, machineDraft, POOL, type Style } from "./manifests.ts";
import { machinesOf } from "./pool-bounds.ts";
import { type Site, USER } from "./site.ts";

const STRATEGIES = [
  { maxSurge: 1, maxUnavailable: 0 },
  { maxSurge: 0, maxUnavailable: 1 },
  { maxSurge: 2, maxUnavailable: 1 },
] as const;

const hasMoveAnnotations = (site: Site) =>
  site.everything().some(({ metadata }) => metadata.annotations?.[Annotation.move]);

export class User {
  /** Where the cluster is managed, and the other site. */
  home: Site;
  away: Site;
  /** What the user has in files. */
  readonly manifests: Style["foundation"] = [];
  /** Hears of each edit before it is written, and returns what to call afterwards. */
  onEdit?: (type: ResourceType, before: KubeObject, after: KubeObject) => Promise<() => void>;
  readonly #stage: Stage;
  #serial = 0;

  constructor(stage: Stage, home: Site, away: Site) {
    this.#stage = stage;
    this.home = home;
    this.away = away;
  }

  declareCluster(): Promise<void> {
    const { random, style } = this.#stage.world;
    this.manifests.push(...style.foundation, [
      style.pool,
      style.poolDraft(random.between(1, 3), random.pick(STRATEGIES)!),
    ]);
    if (random.chance(0.6)) this.manifests.push([MachineHealthCheck, healthCheckDraft(style.namespace)]);
    return this.declareWhatIsMissing();
  }

  async declareWhatIsMissing(manifests = this.manifests): Promise<void> {
    for (const [type, draft] of manifests) {
      if (!(await this.home.store.get(type, draft.metadata))) await this.#create(type, draft);
    }
  }

  declarePool(): Promise<void> {
    const { random, style } = this.#stage.world;
    return this.#create(style.pool, style.poolDraft(random.between(1, 3), random.pick(STRATEGIES)!));
  }

  deletePool(): Promise<void> {
    return this.delete(this.#stage.world.style.pool, POOL);
  }

  scale(replicas = this.#stage.world.random.between(0, 4)): Promise<void> {
    return this.#edit(this.#stage.world.style.pool, POOL, { replicas });
  }

  /** Among so few versions, a rollout is often turned back half-way. */
  roll(): Promise<void> {
    const { random, style } = this.#stage.world;
    return this.#edit(style.pool, POOL, style.withVersion(`v1.34.${random.between(0, 2)}`));
  }

  changeDrainTimeout(): Promise<void> {
    const { random, style } = this.#stage.world;
    return this.#edit(style.pool, POOL, style.withDrainTimeout(random.pick([30, 60, 90])));
  }

  changeControlPlane(): Promise<void> {
    const { random } = this.#stage.world;
    const spec = random.pick<object>([{ replicas: 1 }, { replicas: 3 }, { version: `v1.34.${random.between(0, 2)}` }]);
    return this.#edit(KubeadmControlPlane, CONTROL_PLANE, spec);
  }

  async markToGo({ metadata }: Machine): Promise<void> {
    const patch = { metadata: { annotations: { [Annotation.deleteMachine]: "yes" } } };
    await this.home.write(USER, (store) => store.patch(Machine, metadata, patch));
  }

  pause(paused: boolean): Promise<void> {
    return this.#edit(Cluster, CLUSTER, { paused: paused || null });
  }

  async deleteMachine(): Promise<void> {
    const machine = this.#stage.world.random.pick(this.home.all(Machine));
    if (machine) await this.delete(Machine, machine.metadata.name);
  }

  /** Copies the YAML of a machine under a new name: one of the pool, or one from a stranger's cluster. */
  async pasteCopy(): Promise<void> {
    const { world, cloud } = this.#stage;
    if (!this.home.get(Cluster, CLUSTER)) return;
    const { namespace } = world.style;
    const name = `copy-${++this.#serial}`;
    const original = world.random.pick(machinesOf(this.home, POOL).filter(({ spec }) => spec.providerID));
    const source = original && this.home.get(SimulatedMachine, original.metadata.name);
    const { annotations } = source?.metadata ?? {};
    const draft = source
      ? { metadata: { namespace, name, annotations }, spec: source.spec }
      : {
          metadata: { namespace, name },
          spec: { providerID: cloud.plantForeign(name, "a-stranger's-mark").providerID },
        };
    await this.#create(SimulatedMachine, draft);
    await this.#create(Machine, machineDraft(namespace, name));
  }

  deleteCluster(): Promise<void> {
    return this.delete(this.#stage.world.style.root, CLUSTER);
  }

  /** Runs the command again, or with `--abort`, until no move is left half done. */
  async move(onCommit: () => void): Promise<void> {
    const { random, timeline, style } = this.#stage.world;
    const { home: source, away: target } = this;
    for (let aborting = false; ;) {
      const finished = await this.#run(aborting ? abortMove : move, source, target, onCommit);
      await timeline.sleep(random.between(1, 4_000));
      const phase = source.phaseOfMove;
      const tidy = phase === undefined && !hasMoveAnnotations(source) && !hasMoveAnnotations(target);
      if (tidy && (finished || random.chance(0.3))) break;
      aborting = phase === undefined ? !tidy : phase === "aborting" || (phase === "copying" && random.chance(0.1));
      if (tidy && !source.get(style.root, CLUSTER)) break;
    }
    if (!source.get(style.root, CLUSTER)) [this.home, this.away] = [target, source];
  }

  #run(command: typeof move | typeof abortMove, source: Site, target: Site, onCommit: () => void) {
    this.#stage.world.timeline.note(USER, `runs ${command.name} from ${source.name} to ${target.name}`);
    return runCommand<unknown>(this.#stage, { name: "move", at: source }, (options, link) =>
      command({
        ...options,
        source: link(source),
        target: link(target),
        onProgress: ({ step }) => step === "commit" && onCommit(),
      }),
    );
  }

  async #create(type: ResourceType, draft: Draft): Promise<void> {
    await this.home.write<KubeObject>(USER, (store) => store.create(type, draft));
  }

  /** As `ironherd delete` does. */
  async delete(type: ResourceType, name: string): Promise<void> {
    const present = this.home.get(type, name);
    if (!present || isDeleting(present)) return;
    await this.home.write(USER, async (store) => {
      const target = await findObject(store, type, present.metadata);
      if (target) await deleteObject(store, target);
      return undefined;
    });
  }

  async #edit(type: ResourceType, name: string, spec: object): Promise<void> {
    const present = this.home.get(type, name);
    if (!present) return;
    this.#stage.world.timeline.note(USER, `sets ${JSON.stringify(spec)} in ${type.kind} ${name}`);
    const after = await this.home.store.patch(type, present.metadata, { spec }, { dryRun: true });
    const written = type === Cluster ? undefined : await this.onEdit?.(type, present, after);
    await this.home.write(USER, (store) => store.patch(type, present.metadata, { spec }));
    written?.();
  }
}
