import type * as z from "zod";
import { InputError } from "../../api/errors.ts";
import { readJson, valueAt } from "../../api/json.ts";

/** Of the journal, the marks on objects and the note in a backup. Fields may be added without raising it. */
export const FORMAT_VERSION = 1;

export const encode = (record: object) => JSON.stringify({ version: FORMAT_VERSION, ...record });

/** Throws rather than guess: a wrong guess here could leave two managers acting, or none. */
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
