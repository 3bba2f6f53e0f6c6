import * as z from "zod";
import { InputError } from "../../api/errors.ts";
import type { Credentials } from "./api-server.ts";

/** The fields of a kubeconfig's user that name whom it acts as. */
export const impersonation = z.object({
  as: z.string().optional(),
  "as-uid": z.string().optional(),
  "as-groups": z.array(z.string()).optional(),
  "as-user-extra": z.record(z.string(), z.array(z.string())).optional(),
});

/** The API server decodes this. Parentheses are all that is legal in a URL's component and not in a header's name. */
const asHeaderName = (key: string) => encodeURIComponent(key).replaceAll("(", "%28").replaceAll(")", "%29");

/** A header is sent as Latin-1, and the API server reads it as UTF-8. */
const asHeaderValue = (text: string) => Buffer.from(text).toString("latin1");

export function impersonationHeaders(user: z.output<typeof impersonation>): Credentials["headers"] {
  const { as, "as-uid": uid, "as-groups": groups = [], "as-user-extra": extra = {} } = user;
  const headers = Object.entries({
    User: as ? [as] : [],
    Uid: uid ? [uid] : [],
    Group: groups,
    ...Object.fromEntries(Object.entries(extra).map(([key, values]) => [`Extra-${asHeaderName(key)}`, values])),
  }).filter(([, values]) => values.length > 0);
  if (!as && headers.length > 0) throw new InputError('"as-uid", "as-groups" and "as-user-extra" need "as"');
  return Object.fromEntries(headers.map(([name, values]) => [`Impersonate-${name}`, values.map(asHeaderValue)]));
}
