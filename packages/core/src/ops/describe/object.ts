// One object in depth: its conditions and events, and for a Machine its instance and its Node.

import { type Condition, conditionOf, type HasConditions, isTrue } from "../../api/conditions.ts";
import type { ContractObject } from "../../api/contract.ts";
import { messageOf } from "../../api/errors.ts";
import { ageColumn } from "../../api/kind.ts";
import { Event } from "../../api/kinds/builtin.ts";
import { MachinePool } from "../../api/kinds/machine-pool.ts";
import { Machine } from "../../api/kinds/machine.ts";
import { beside, compareText, sameKind, typeOf } from "../../api/meta.ts";
import type { KubeObject, ObjectRef } from "../../api/object.ts";
import type { TypedReference } from "../../api/schema.ts";
import { launchRecordOf } from "../../controllers/shared/launch-record.ts";
import { type EngineOptions, environmentFor } from "../../manager/engine.ts";
import { identityOf, newIdentity } from "../../reconciler/identity.ts";
import { clusterFacts } from "../../reconciler/pause.ts";
import { kindOf, type Read } from "../../reconciler/read.ts";
import { withTimeout } from "../../runtime/clock.ts";
import type { KindRegistry } from "../../sdk/provider.ts";
import { ignoring } from "../../store/errors.ts";
import { listAll, type Store } from "../../store/store.ts";
import type { Target } from "../operations.ts";
import { machinesOf, readStore } from "../read.ts";
import { Observer, observing } from "./snapshot.ts";
import { cellOf } from "./table.ts";

export interface ObjectReport extends ObjectRef {
  kind: string;
  /** The columns of `get -o wide`, by name. */
  summary: Record<string, string>;
  conditions: Condition[];
  /** Those of a Machine include its parts'. Oldest first. */
  events: { object: string; type: string; reason: string; message: string; count: number; lastTimestamp: string }[];
  /** The Machines of a pool or a control plane. */
  machines?: { name: string; phase: string; reason?: string }[];
  instance?: { object: string; providerID?: string; addresses: string[]; state?: string; message?: string };
  node?: { name: string; kubeletVersion?: string; osImage?: string };
  /** The end of the instance's console log, or why it could not be read. */
  console?: { lines: string[] } | { error: string };
}

export interface DescribeOptions extends Omit<EngineOptions, "clusters"> {
  /** How many lines of the console log to ask the cloud for: none unless set. */
  consoleLines?: number;
}

const CONSOLE_TIMEOUT_MS = 15_000;

/** Undefined where the provider has no console log. */
async function consoleOf(
  options: DescribeOptions,
  machine: Machine,
  object: ContractObject,
): Promise<ObjectReport["console"]> {
  const { registry, consoleLines = 0 } = options;
  const [actuator, providerID] = [registry.providerOf(typeOf(object))?.machine, object.spec?.providerID];
  if (!actuator?.hasConsoleLog || !providerID || consoleLines === 0) return undefined;
  const host = environmentFor(options);
  const ask = async (observer: Observer, signal: AbortSignal) => {
    const snapshot = await observer.snapshot(beside(machine, machine.spec.clusterName));
    const own = {
      identity: identityOf(object) ?? newIdentity(object),
      object,
      providerID,
      recorded: launchRecordOf(object)?.inputs,
    };
    const around = {
      cluster: snapshot && clusterFacts(snapshot.cluster),
      infraCluster: snapshot?.providerInfra,
      machine: undefined,
    };
    const driver = await actuator.connect({
      ...own,
      ...around,
      host,
      log: host.log,
      signal,
      objects: observer.objects,
    });
    const text = (await driver.consoleLog?.(providerID))?.trimEnd();
    return { lines: text ? text.split(/\r?\n/).slice(-consoleLines) : [] };
  };
  return observing(options, (observer) =>
    withTimeout(host.clock, CONSOLE_TIMEOUT_MS, undefined, (signal) => ask(observer, signal)),
  )
    .catch((error: unknown) => ({ error: messageOf(error) }))
    .finally(() => host.close());
}

async function machineDetails(options: DescribeOptions, machine: Machine, infra: ContractObject | undefined) {
  const { nodeRef, nodeInfo, addresses = [] } = machine.status ?? {};
  const { reason: state, message } = conditionOf(infra, "Ready") ?? {};
  const { kubeletVersion, osImage } = (nodeInfo ?? {}) as Record<string, string | undefined>;
  return {
    instance: infra && {
      object: `${infra.kind}/${infra.metadata.name}`,
      providerID: infra.spec?.providerID,
      addresses: addresses.map(({ type, address }) => `${address} (${type})`),
      state,
      message,
    },
    node: nodeRef && { name: nodeRef.name, kubeletVersion, osImage },
    console: infra && (await consoleOf(options, machine, infra)),
  };
}

async function eventsOf(store: Store, objects: readonly KubeObject[]): Promise<ObjectReport["events"]> {
  const lists = objects.map(({ metadata: { namespace = "default", uid } }) =>
    listAll(store, Event, { namespace, fields: { "involvedObject.uid": uid } }).catch(ignoring("Forbidden")),
  );
  return (await Promise.all(lists))
    .flatMap((page) => page?.items ?? [])
    .map(({ involvedObject: { kind, name }, type, reason, message, count, lastTimestamp }) => ({
      object: `${kind}/${name}`,
      type,
      reason,
      message,
      count,
      lastTimestamp,
    }))
    .toSorted((a, b) => compareText(a.lastTimestamp, b.lastTimestamp));
}

async function membersOf(read: Read, registry: KindRegistry, object: KubeObject): Promise<ObjectReport["machines"]> {
  const { role, target } = registry.hooksOf(typeOf(object));
  if (role !== "pool" && role !== "controlPlane") return undefined;
  const { namespace } = target?.(object) ?? object.metadata;
  const members = (await machinesOf(read, registry, object)).map(async (name) => {
    const machine = sameKind(typeOf(object), MachinePool) ? undefined : await read.get(Machine, { namespace, name });
    return {
      name,
      phase: machine?.status?.phase ?? "",
      reason: isTrue(machine, "Ready") ? undefined : conditionOf(machine, "Ready")?.message,
    };
  });
  return Promise.all(members);
}

export async function describeObject(options: DescribeOptions, { kind, object }: Target): Promise<ObjectReport> {
  const { store, registry, clock } = options;
  const read = readStore(store, registry, clock);
  const machine = sameKind(kind, Machine) ? (object as Machine) : undefined;
  const partOf = async (ref: TypedReference | undefined) =>
    ref && read.get<ContractObject>(kindOf(ref), beside(object, ref.name));
  const [infra, bootstrap] = await Promise.all(
    [machine?.spec.infrastructureRef, machine?.spec.bootstrap.configRef].map(partOf),
  );
  const cells = (kind.columns ?? [ageColumn]).map(
    (column) => [column.name, cellOf(column, object, read.now())] as const,
  );
  const { namespace, name } = object.metadata;
  return {
    kind: object.kind,
    namespace,
    name,
    summary: Object.fromEntries(cells.filter(([, cell]) => cell !== "")),
    // The recovery copy is a record, and says nothing about the object's state.
    conditions: ((object as HasConditions).status?.conditions ?? []).filter(({ type }) => type !== "Recoverable"),
    events: await eventsOf(
      store,
      [object, infra, bootstrap].filter((one) => one !== undefined),
    ),
    machines: await membersOf(read, registry, object),
    ...(machine && (await machineDetails(options, machine, infra))),
  };
}
