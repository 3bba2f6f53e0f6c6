import type * as z from "zod";
import type { Kind } from "../api/kind.ts";
import type { Cluster } from "../api/kinds/cluster.ts";
import type { ClusterFacts } from "../reconciler/pause.ts";
import type { Read } from "../reconciler/read.ts";
import type { Clock } from "../runtime/clock.ts";
import type { Context } from "./context.ts";
import type { BootstrapData, MachineFacts } from "./machine.ts";
import type { CloudFacts } from "./platform.ts";
import type { Workload } from "./workload.ts";

export interface BootstrapContext extends Context {
  cluster: ClusterFacts;
  /** For a MachinePool, it describes any of its instances and has the pool's name. */
  machine: MachineFacts;
  clock: Clock;
  /** A change in the result queues another reconcile. */
  workload: () => Workload;
  /** Undefined where the cluster has no cloud config. An invalid one rejects with a message for the user. */
  cloud: () => Promise<CloudFacts | undefined>;
  /** For objects of any provider's kinds. A change to one that is read queues another reconcile. */
  read?: Read;
}

/** `waitingFor` is a message for the user. The call is repeated when what it read changes, and every few seconds. */
export interface Waiting {
  waitingFor: string;
}

export interface GeneratedData extends BootstrapData {
  /** A credential in the data that expires unless it is renewed. It is kept in the Secret, for `renew`. */
  credential?: string;
}

export interface BootstrapActuator<Spec extends z.ZodType = z.ZodType> {
  kind: Kind<Spec>;

  /**
   * Called once the cluster's infrastructure is provisioned. A Machine's stored result is never made again. A
   * MachinePool's is, when the spec or the version changes, and every hour if it has a credential.
   */
  generate(spec: z.output<Spec>, context: BootstrapContext): Promise<GeneratedData | Waiting>;

  /** For `plan`: why `generate` would wait for ever for a worker of this version, if there is a reason. */
  blocks?(version: string | undefined, cluster: Cluster, read: Read): Promise<string | undefined>;

  /**
   * Makes the credential valid, or keeps it so. Called before the data is handed to the Machine, and again until
   * its Node has joined. The credential is stored first, so a crash cannot leave a valid one unrecorded.
   */
  renew?(credential: string, context: BootstrapContext): Promise<{ againInMs: number } | Waiting>;
}
