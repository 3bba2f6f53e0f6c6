import type { Style } from "./manifests.ts";
import type { Random } from "./random.ts";
import type { Timeline } from "./timeline.ts";
import type { Weather } from "./weather.ts";

export type Invariant =
  | "no second instance"
  | "own data"
  | "no address given twice"
  | "nothing leaked"
  | "nothing foreign deleted"
  | "no restored instance lost"
  | "orphans reports what was left"
  | "every hold names its holder"
  | "no needless repair"
  | "the marked Machine goes"
  | "one active manager"
  | "one control plane"
  | "rollout bounds"
  | "the engine does what plan said"
  | "convergence"
  | "no unhandled error";

export interface Violation {
  invariant: Invariant;
  detail: string;
}

/** What every part of one run shares. */
export interface World {
  random: Random;
  timeline: Timeline;
  weather: Weather;
  style: Style;
  /** Ends the run after this step. */
  violate(invariant: Invariant, detail: string): void;
}
