import type { AssumeRoleRequest } from "@aws-sdk/client-sts";
import { unauthorized } from "../aws/errors.ts";
import type { Credentials } from "../aws/services.ts";

export type Role = Omit<AssumeRoleRequest, "RoleSessionName"> & { RoleSessionName?: string };

/** Where credentials come from: keys, and the roles to assume with them, one after the other. */
export interface Source {
  /** Absent for the manager's own. */
  keys?: Credentials;
  roles: Role[];
}

/** `names` are those of the key's ID, its secret and the session token. */
export function keysFrom(
  read: (name: string) => string | undefined,
  names: [string, string, string],
  subject: string,
): Credentials {
  const [accessKeyId, secretAccessKey, sessionToken] = names.map((name) => {
    const value = read(name)?.trim() || undefined;
    // It goes into a header, and an error about a header would quote it.
    if (value !== undefined && !/^[!-~]+$/.test(value))
      throw unauthorized(`${subject} has a space or a special character in ${name}`);
    return value;
  });
  if (!accessKeyId || !secretAccessKey) throw unauthorized(`${subject} has no ${names[accessKeyId ? 1 : 0]}`);
  return { accessKeyId, secretAccessKey, sessionToken };
}
