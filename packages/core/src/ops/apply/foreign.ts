// Objects of other projects' kinds: those of a provider that runs its own controller, and companions such as Roles.

import { uniqueBy } from "../../api/collections.ts";
import { qualifiedKind } from "../../api/meta.ts";
import { count, someOf } from "../../api/words.ts";
import { controllerFor } from "../../sdk/foreign-kinds.ts";
import type { Declaration, Reading } from "./declaration.ts";

export const isCompanion = ({ foreign, type }: Declaration) => foreign === true && !controllerFor(type);

/** Refuses a provider's kinds on the embedded store, where their cluster would wait for ever. A preview only warns. */
export function checkControllers(declarations: readonly Declaration[], reading: Reading, isPreview: boolean): void {
  if (reading.store.home !== "embedded") return;
  const needy = declarations.filter((one) => one.foreign && !isCompanion(one));
  for (const { type, remark } of uniqueBy(needy, (one) => qualifiedKind(one.type))) {
    const message =
      `needs ${controllerFor(type)}. Load an Ironherd plugin that has this kind with --provider, or apply it to a ` +
      "management cluster where the Go controller runs, since none can use the embedded store";
    reading[isPreview ? "warnings" : "errors"].push(remark({ path: [], message }));
  }
}

export function companionNotes(declarations: readonly Declaration[], home: Reading["store"]["home"]): string[] {
  const titles = declarations.filter(isCompanion).map(({ manifest }) => `${manifest.kind} ${manifest.metadata.name}`);
  if (titles.length === 0) return [];
  const inert = ". The embedded store keeps such objects without acting on them, until their namespace is moved";
  const subject = `${count(titles.length, "object")} of another project (${someOf(titles, 10)})`;
  return [
    `${subject} ${titles.length === 1 ? "has" : "have"} no effect on machines${home === "embedded" ? inert : ""}`,
  ];
}
