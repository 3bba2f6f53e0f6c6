// The modules that are part of core. No folder but this one imports them.

import { coreModule } from "../controllers/module.ts";
import { hostedModule } from "../modules/hosted/module.ts";
import type { Provider } from "../sdk/provider.ts";
import { KindRegistry } from "../sdk/registry.ts";

export class Registry extends KindRegistry {
  constructor(providers: readonly Provider[] = []) {
    super(providers, [coreModule, hostedModule]);
  }
}

let builtIn: Registry | undefined;

/** For functions whose callers may give no registry. */
export const builtInRegistry = () => (builtIn ??= new Registry());
