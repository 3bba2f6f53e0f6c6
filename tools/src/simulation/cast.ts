import type { Invariants } from "./invariants.ts";
import type { Managers, Stage } from "./managers.ts";
import type { Site } from "./site.ts";
import type { Sites } from "./sites.ts";
import type { User } from "./user.ts";

export interface Cast extends Stage {
  user: User;
  sites: Sites;
  invariants: Invariants;
  /** What the run is waiting for, should that never come. */
  awaited?: string;
  managersAt: (site: Site) => Managers;
}
