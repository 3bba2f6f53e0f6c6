import type * as z from "zod";
import { InputError } from "../../api/errors.ts";
import { readJson, valueAt } from "../../api/json.ts";

/** The version of the journal, the move annotation and the backup annotation. Adding a field does not raise it. */
export const FORMAT_VERSION = 1;

export const encode = (record: object) => JSON.stringify({ version: FORMAT_VERSION, ...record });

/** Throws on a damaged or newer record, because misreading one could leave two managers acting, or none. */
export function decode<T>(schema: z.ZodType<T>, text: string, subject: string): T {
  const value = readJson(text);
  const version = valueAt(value, ["version"]);
  if (typeof version === "number" && version > FORMAT_VERSION) {
    throw new InputError(
      `${subject} has format ${version}, and this Ironherd reads up to ${FORMAT_VERSION}: upgrade it`,
    );
  }
  const { data } = schema.safeParse(value);
  if (data === undefined || version !== FORMAT_VERSION) throw new InputError(`${subject} has been damaged`);
  return data;
}
