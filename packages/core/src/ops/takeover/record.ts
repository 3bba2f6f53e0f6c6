// The ConfigMap that holds how far a takeover has come, and what it found. It is written before the first change.

import { brotliCompressSync, brotliDecompressSync, constants } from "node:zlib";
import * as z from "zod";
import { InputError } from "../../api/errors.ts";
import { ConfigMap } from "../../api/kinds/builtin.ts";
import { keyOf } from "../../api/meta.ts";
import { TAKEOVER_PHASES, TAKEOVER_RECORD, type TakeoverPhase } from "../../manager/go-controllers.ts";
import { ignoring } from "../../store/errors.ts";
import { pinnedTo } from "../../store/store.ts";
import { decode, encode } from "../move/formats.ts";
import type { Job } from "./job.ts";

const goDeployment = z.object({
  namespace: z.string(),
  name: z.string(),
  /** The value of its label `cluster.x-k8s.io/provider`. */
  provider: z.string(),
  replicas: z.int(),
  /** The name of the Lease that it held. */
  lease: z.string().optional(),
});
export type GoDeployment = z.infer<typeof goDeployment>;

const strings = z.record(z.string(), z.string()).optional();
const manifest = z.looseObject({
  apiVersion: z.string(),
  kind: z.string(),
  metadata: z.object({ name: z.string(), labels: strings, annotations: strings }),
});

const summary = z.object({ deployments: z.array(goDeployment) });
const manifests = z.object({ webhooks: z.array(manifest), crds: z.array(manifest) });

/** The Go installation as it was. */
export type Saved = z.infer<typeof summary> & z.infer<typeof manifests>;

/** Compressed, because the CRDs alone are several times the size that a ConfigMap may have. */
const MANIFESTS = "manifests.json.br";
const COMPRESSION = { params: { [constants.BROTLI_PARAM_QUALITY]: 5 } };

const SUBJECT = `the ConfigMap ${keyOf(TAKEOVER_RECORD)}`;
const overtaken = () => new Error(`another takeover command has changed ${SUBJECT}: let that one finish`);

function savedIn({ data, binaryData }: ConfigMap): Saved {
  const { deployments } = decode(summary, data?.record ?? "", SUBJECT);
  try {
    const text = brotliDecompressSync(Buffer.from(binaryData?.[MANIFESTS] ?? "", "base64")).toString();
    return { deployments, ...manifests.parse(JSON.parse(text)) };
  } catch (error) {
    throw new InputError(`${SUBJECT} has been damaged`, { cause: error });
  }
}

export class TakeoverRecord {
  readonly saved: Saved;
  #stored: ConfigMap;

  private constructor(stored: ConfigMap, saved: Saved) {
    this.#stored = stored;
    this.saved = saved;
  }

  static async find({ store, signal }: Job): Promise<TakeoverRecord | undefined> {
    const stored = await store.get(ConfigMap, TAKEOVER_RECORD, { signal });
    const record = stored && new TakeoverRecord(stored, savedIn(stored));
    if (record && !TAKEOVER_PHASES.includes(record.phase)) throw new InputError(`${SUBJECT} has been damaged`);
    return record;
  }

  static async begin({ store, signal }: Job, saved: Saved): Promise<TakeoverRecord> {
    const { deployments } = saved;
    const packed = brotliCompressSync(JSON.stringify(manifests.parse(saved)), COMPRESSION);
    const draft = {
      metadata: TAKEOVER_RECORD,
      data: { phase: "preparing" satisfies TakeoverPhase, record: encode({ deployments }) },
      binaryData: { [MANIFESTS]: packed.toString("base64") },
    };
    const stored = await store.create(ConfigMap, draft, { signal }).catch(ignoring("AlreadyExists"));
    if (!stored) throw overtaken();
    return new TakeoverRecord(stored, saved);
  }

  get phase(): TakeoverPhase {
    return this.#stored.data?.phase as TakeoverPhase;
  }

  /** Also proves that no other command has written the record since this one read it. */
  async enter({ store, signal }: Job, phase: TakeoverPhase): Promise<void> {
    const written = store.patch(ConfigMap, TAKEOVER_RECORD, pinnedTo(this.#stored, { data: { phase } }), { signal });
    const stored = await written.catch(ignoring("Conflict", "NotFound"));
    if (!stored) throw overtaken();
    this.#stored = stored;
  }

  async remove({ store, signal }: Job): Promise<void> {
    const { uid, resourceVersion } = this.#stored.metadata;
    await store.delete(ConfigMap, TAKEOVER_RECORD, { uid, resourceVersion, signal });
  }
}
