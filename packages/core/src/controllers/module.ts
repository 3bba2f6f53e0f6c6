// Cluster API's own kinds and their hooks, with the hooks that the engine supplies for any provider's actuators.

import type { ContractObject } from "../api/contract.ts";
import { differences, specDifferences } from "../api/differences.ts";
import { Cluster } from "../api/kinds/cluster.ts";
import { coreKinds } from "../api/kinds/core.ts";
import { MachineDeployment } from "../api/kinds/machine-deployment.ts";
import { MachineSet } from "../api/kinds/machine-set.ts";
import { Machine } from "../api/kinds/machine.ts";
import { Finalizer } from "../api/meta.ts";
import type { GroupKind } from "../api/object.ts";
import { someOf } from "../api/words.ts";
import { groupChanges } from "../sdk/forecast.ts";
import { defineHooks, type FieldEffect, type KindHooks, type Module, type PoolForecast } from "../sdk/hooks.ts";
import type { ControlPlane } from "../sdk/kinds/control-plane.ts";
import type { KindRegistry, Provider } from "../sdk/provider.ts";
import { forecastControlPlane } from "./control-plane/forecast.ts";
import { forecastPool } from "./machine-deployment/forecast.ts";
import { machinePoolHooks } from "./machine-pool/hooks.ts";
import { asInfraKind } from "./shared/infra-status.ts";
import { inPlaceFields, intentOf } from "./shared/template.ts";

/** For a Machine that the user wrote. Others are part of their owner's forecast. */
function forecastMachine(machine: Machine, before: Machine | undefined): PoolForecast {
  if (!before) return { current: 0, create: 1, changes: [], peak: 1 };
  const [was, will] = [before.spec, machine.spec];
  const causes = differences(inPlaceFields(was), inPlaceFields(will), "spec");
  const idle = was.providerID ? differences(intentOf(was), intentOf(will), "spec").map(({ field }) => field) : [];
  const note = `the edit to ${someOf(idle)} does nothing, as its instance exists: delete the Machine and apply it again`;
  const changes = groupChanges([{ action: "update", name: machine.metadata.name, causes }]);
  return { current: 1, create: 0, changes, peak: 1, notes: idle.length > 0 ? [note] : [] };
}

function actuatorHooks({ machine, controlPlane }: Provider): KindHooks[] {
  const { inPlaceFields: declared } = machine ?? {};
  const effectOf = (field: string) =>
    !declared ? "unknown" : declared.some((path) => `${field}.`.startsWith(`spec.${path}.`)) ? "inPlace" : "none";
  const diff = (before: ContractObject, after: ContractObject): FieldEffect[] =>
    before.spec?.providerID
      ? specDifferences(before, after).map((one) => ({ ...one, effect: effectOf(one.field) }))
      : [];
  return [
    machine && defineHooks(asInfraKind(machine.kind), { diff }),
    controlPlane &&
      defineHooks<ControlPlane>(controlPlane.kind as GroupKind, {
        forecast: (...args) => forecastControlPlane(controlPlane, ...args),
      }),
  ].filter((hooks) => hooks !== undefined);
}

const move = { reportsPause: () => true };

export const coreModule = (registry: KindRegistry): Module => ({
  kinds: coreKinds,
  hooks: [
    defineHooks(Cluster, { role: "cluster", finalizer: Finalizer.cluster, move }),
    defineHooks(Machine, {
      finalizer: Finalizer.machine,
      forecast: async (machine, _, { before }) => forecastMachine(machine, before),
      move,
    }),
    defineHooks(MachineSet, {
      role: "pool",
      diff: ({ spec: was }, { spec: will }) =>
        differences(intentOf(was.template.spec), intentOf(will.template.spec), "spec.template.spec").map(
          (difference) => ({ ...difference, effect: "newMachinesOnly" }),
        ),
      forecast: (...args) => forecastPool(...args, registry),
      move,
    }),
    defineHooks(MachineDeployment, {
      role: "pool",
      forecast: (...args) => forecastPool(...args, registry),
      rollout: { isPaused: ({ spec }) => spec.paused === true, patch: (paused) => ({ paused: paused || null }) },
      move,
    }),
    machinePoolHooks(registry),
    ...registry.providers.flatMap(actuatorHooks),
  ],
});
