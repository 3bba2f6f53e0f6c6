import { acceptance, conditionOf, flag, no, yes } from "../../api/conditions.ts";
import { applyMergePatch } from "../../api/json.ts";
import { MachineDeployment } from "../../api/kinds/machine-deployment.ts";
import { MachineSet } from "../../api/kinds/machine-set.ts";
import { Machine } from "../../api/kinds/machine.ts";
import { desiredReplicas, selectorOf } from "../../api/kinds/pool.ts";
import { Annotation, Finalizer, Label, nameAsLabel } from "../../api/names.ts";
import { annotationOf, isDeleting } from "../../api/object.ts";
import { formatSelector } from "../../api/selector.ts";
import { refusalOf, validateSpec } from "../../api/validate.ts";
import { count } from "../../api/words.ts";
import { pauseOf, readCluster } from "../../provider/context.ts";
import { catchUp } from "../../runtime/catch-up.ts";
import type { Controller, Pass } from "../../runtime/controller.ts";
import { acknowledgePause, conditionsOf, NOT_PAUSED, StatusPacer } from "../../runtime/status.ts";
import { done, type Outcome, soonest, waitUntil } from "../../runtime/work-queue.ts";
import { adoptOrphans, claimPool, clusterObstacle, controlled, deleteDependants, stillControlled } from "../pool.ts";
import { allMachines, awaitedMachines, countsOf, isAvailable, scaling } from "../tally.ts";
import { boundsOf, type Member } from "./rollout.ts";
import { inTurn, planSets, revisionOf, type SetChange, sizeAfter } from "./sets.ts";

async function membersOf({ objects }: Pass, deployment: MachineDeployment): Promise<Member[]> {
  const sets = await controlled(objects, MachineSet, deployment);
  return Promise.all(sets.map(async (set) => ({ set, machines: await controlled(objects, Machine, set) })));
}

async function carryOut(pass: Pass, change: SetChange): Promise<void> {
  const { objects } = pass;
  if (change.do === "delete") return objects.delete(MachineSet, change.set);
  if (change.do === "update") return void (await objects.patch(MachineSet, change.set, change.patch));

  const { metadata, spec } = applyMergePatch(change.set, change.patch) as MachineSet;
  const { uid: _uid, resourceVersion: _version, creationTimestamp: _time, ...declared } = metadata;
  await objects.create(MachineSet, { metadata: declared, spec });
  await pass.event({ type: "Normal", reason: "CreatedMachineSet", message: `Created MachineSet ${metadata.name}` });
}

/** A field that is refused blocks creation, and so rollouts, but never a scale-down. */
async function onlyShrink(pass: Pass, deployment: MachineDeployment): Promise<void> {
  if (validateSpec(MachineDeployment, deployment).value === undefined) return;
  const held = { ...deployment, spec: { ...deployment.spec, paused: true } };
  for (const change of planSets(held, await membersOf(pass, deployment), pass.clock.now())) {
    const replicas = sizeAfter(change);
    if (replicas < desiredReplicas(change.set))
      await pass.objects.patch(MachineSet, change.set, { spec: { replicas } });
  }
}

export class MachineDeploymentController implements Controller<MachineDeployment> {
  readonly name = "machinedeployment";
  readonly type = MachineDeployment;
  readonly restMs = 100;
  readonly #pacer = new StatusPacer();

  async reconcile(stored: MachineDeployment, pass: Pass): Promise<Outcome> {
    const cluster = await readCluster(pass.objects, stored, stored.spec.clusterName);
    const pause = pauseOf(stored, cluster);
    if (pause) return acknowledgePause(pass, MachineDeployment, stored, pause);
    if (isDeleting(stored)) return this.#dissolve(pass, stored);

    const deployment = await claimPool(pass, MachineDeployment, stored, cluster, Finalizer.machineDeployment);
    if (!cluster || cluster.deleting) return this.#report(pass, deployment, clusterObstacle(deployment, cluster));
    const refusal = refusalOf(MachineDeployment, deployment);
    if (refusal) {
      await onlyShrink(pass, deployment);
      return this.#report(pass, deployment, refusal);
    }

    await adoptOrphans(pass, MachineSet, deployment);
    const restart = waitUntil(Date.parse(deployment.spec.rollout?.after ?? ""), pass.clock.now());
    const reported = await this.#report(pass, await this.#steer(pass, deployment));
    return soonest(reported, restart);
  }

  forget(key: string): void {
    this.#pacer.forget(key);
  }

  async #steer(pass: Pass, deployment: MachineDeployment): Promise<MachineDeployment> {
    const { objects, clock } = pass;
    let members = await membersOf(pass, deployment);
    const lowered = ({ set }: Member) =>
      Number(annotationOf(set, Annotation.desiredReplicas)) > desiredReplicas(deployment);
    if (members.length > 1 && members.some(lowered)) {
      // Which set shrinks depends on the autoscaler's marks, and the watch may not have brought them yet.
      const selector = { matchLabels: { [Label.deploymentName]: nameAsLabel(deployment.metadata.name) } };
      await objects.fetchAll(Machine, { namespace: deployment.metadata.namespace, selector });
      members = await membersOf(pass, deployment);
    }
    if (planSets(deployment, members, clock.now()).some((change) => change.do === "create")) {
      await catchUp(pass, MachineSet, deployment);
      members = await membersOf(pass, deployment);
    }
    for (const change of inTurn(planSets(deployment, members, clock.now()), members)) await carryOut(pass, change);

    const revision = Math.max(...(await controlled(objects, MachineSet, deployment)).map(revisionOf), 1);
    return objects.patch(MachineDeployment, deployment, {
      metadata: { annotations: { [Annotation.revision]: String(revision) } },
    });
  }

  async #dissolve(pass: Pass, deployment: MachineDeployment): Promise<Outcome> {
    const sets = await stillControlled(pass, MachineSet, deployment);
    await deleteDependants(pass, deployment, MachineSet, sets);
    if (sets.length > 0) return this.#report(pass, deployment);
    await pass.objects.release(MachineDeployment, deployment, Finalizer.machineDeployment);
    return done;
  }

  async #report(pass: Pass, deployment: MachineDeployment, obstacle?: string): Promise<Outcome> {
    const members = await membersOf(pass, deployment);
    const machines = members.flatMap((member) => member.machines);
    const deleting = isDeleting(deployment);
    const desired = deleting ? 0 : desiredReplicas(deployment);
    const { leastAvailable } = boundsOf(deployment);
    const available = machines.filter(isAvailable).length;
    const shortfall = `${available} of the ${count(leastAvailable, "Machine")} that it needs are available`;
    const blockedSet = members
      .map(({ set }) => conditionOf(set, "ScalingUp"))
      .find((found) => found?.reason === "Blocked");

    return this.#pacer.write(pass, MachineDeployment, deployment, {
      ...deployment.status,
      ...countsOf(machines),
      observedGeneration: deployment.metadata.generation,
      selector: formatSelector(selectorOf(deployment)),
      phase: machines.length === desired ? "Running" : machines.length < desired ? "ScalingUp" : "ScalingDown",
      conditions: conditionsOf(pass, deployment, {
        Available: available >= leastAvailable && !deleting ? yes("Available") : no("NotAvailable", shortfall),
        ...scaling(machines, desired, obstacle),
        ...(blockedSet && { ScalingUp: yes("Blocked", blockedSet.message) }),
        MachinesReady: allMachines(machines, "Ready"),
        MachinesUpToDate: allMachines(machines, "UpToDate"),
        SpecAccepted: acceptance(refusalOf(MachineDeployment, deployment)),
        Paused: NOT_PAUSED,
        Deleting: flag("Deleting", deleting, awaitedMachines(machines)),
      }),
    });
  }
}
