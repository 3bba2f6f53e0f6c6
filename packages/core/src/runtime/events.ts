import { messageOf } from "../api/errors.ts";
import { digest } from "../api/json.ts";
import { Event } from "../api/kinds/builtin.ts";
import { ownedBy, timestamp, titleOf } from "../api/meta.ts";
import type { KubeObject } from "../api/object.ts";
import type { Store } from "../store/store.ts";
import type { Clock } from "./clock.ts";
import type { Logger } from "./logger.ts";

export interface EventInput {
  type: Event["type"];
  reason: string;
  message: string;
}

interface Recorder {
  store: Store;
  clock: Clock;
  log: Logger;
  component: string;
  signal: AbortSignal;
}

/**
 * Logs an event and stores it as a Kubernetes Event, one for each object and reason. The object owns the Event, so
 * that the embedded store deletes the two together. A failure to store it is only logged.
 */
export async function recordEvent(recorder: Recorder, object: KubeObject, input: EventInput): Promise<void> {
  const { store, clock, log, component, signal } = recorder;
  const { namespace = "default", name, uid } = object.metadata;
  log[input.type === "Normal" ? "info" : "warn"]({ object: titleOf(object) }, input.message);

  const ref = { namespace, name: `${name.slice(0, 200).replace(/\W+$/, "")}.${digest([uid, input.reason], 16)}` };
  const now = timestamp(clock.now());
  const latest = { ...input, message: input.message.slice(0, 1_024), lastTimestamp: now };
  try {
    const earlier = await store.get(Event, ref, { signal });
    if (earlier) return void (await store.patch(Event, ref, { ...latest, count: earlier.count + 1 }, { signal }));
    const involvedObject = { ...ownedBy(object), namespace: object.metadata.namespace };
    const metadata = { ...ref, ownerReferences: [ownedBy(object)] };
    const first = { metadata, involvedObject, source: { component }, count: 1, firstTimestamp: now };
    await store.create(Event, { ...latest, ...first }, { signal });
  } catch (error) {
    log.debug({ object: titleOf(object) }, `cannot record an event: ${messageOf(error)}`);
  }
}
