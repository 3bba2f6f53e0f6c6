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
  machine: MachineFacts;
  clock: Clock;
  /** A change of the answer causes another pass. */
  workload: () => Workload;
  /** Undefined where the cluster has no cloud config. It rejects, in words for the user, where that is faulty. */
  cloud: () => Promise<CloudFacts | undefined>;
}

/** In words that a person can act on. The call is made again when what it read changes, and every few seconds. */
export interface Waiting {
  waitingFor: string;
}

export interface GeneratedData extends BootstrapData {
  /** A credential in the data that expires unless it is renewed. It is kept in the Secret, for `renew`. */
  credential?: string;
}

export interface BootstrapActuator<Spec extends z.ZodType = z.ZodType> {
  kind: Kind<Spec>;

  /** Called once the cluster's infrastructure is there, and never again after its result has been stored. */
  generate(spec: z.output<Spec>, context: BootstrapContext): Promise<GeneratedData | Waiting>;

  /** For `plan`: why `generate` would wait for good with a worker of this version, if there is a reason. */
  blocks?(version: string | undefined, cluster: Cluster, read: Read): Promise<string | undefined>;

  /**
   * Makes the credential valid, or keeps it so. Called before the data is handed to the Machine, and again until
   * its Node has joined. As the credential is stored first, a crash leaves none valid that nobody knows of.
   */
  renew?(credential: string, context: BootstrapContext): Promise<{ againInMs: number } | Waiting>;
}
