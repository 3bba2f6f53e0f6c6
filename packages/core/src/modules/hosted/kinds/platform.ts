// What the hosted kinds share. The settings under `spec.platform` are the loaded providers' to define.

import * as z from "zod";
import type { Problem } from "../../../api/errors.ts";
import type { Kind } from "../../../api/kind.ts";
import { objectName, text } from "../../../api/schema.ts";

export const localName = (description: string) => z.object({ name: objectName }).describe(description);

export const platform = z.looseObject({ type: text });

/** One platform's part of a kind. */
export interface PlatformSettings {
  type: string;
  field: string;
  settings: z.ZodType;
}

function platformProblems(declared: z.infer<typeof platform>, offers: readonly PlatformSettings[]): Problem[] {
  const chosen = offers.find(({ type }) => type === declared.type);
  const at = (field: string, message: string) => ({ path: ["spec", "platform", field], message });
  if (!chosen) {
    const known = offers.map(({ type }) => type).join(", ") || "none";
    return [at("type", `is not a platform that a loaded provider has; there are: ${known}`)];
  }
  const strays = offers.filter(({ field }) => field !== chosen.field && declared[field] !== undefined);
  const lacking = declared[chosen.field] === undefined && !chosen.settings.safeParse({}).success;
  return [
    ...strays.map(({ field }) => at(field, `does not go with the type ${chosen.type}`)),
    ...(lacking ? [at(chosen.field, "is required")] : []),
  ];
}

/** The same kind, with these platforms' settings in its schema. */
export function withPlatforms(kind: Kind, offers: readonly PlatformSettings[]): Kind {
  const fields = Object.fromEntries(offers.map(({ field, settings }) => [field, settings.optional()]));
  const type = text.describe("Which provider makes the machines. Its settings stand beside this.");
  return {
    ...kind,
    spec: (kind.spec as z.ZodObject).extend({ platform: z.object({ type, ...fields }) }),
    check: (object) => [
      ...(kind.check?.(object) ?? []),
      ...platformProblems((object.spec as { platform: z.infer<typeof platform> }).platform, offers),
    ],
  };
}
