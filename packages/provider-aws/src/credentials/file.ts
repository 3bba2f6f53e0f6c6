// Reads a tenant's AWS credentials file as data. The SDK's own reader would run the commands and open the files
// that it names, and general INI readers take a header with a comment for a key, which mixes two profiles.

import { decodeText, messageOf } from "@ironherd/core/provider";
import { unauthorized } from "../aws/errors.ts";
import { type Role, type Source, keysFrom } from "./source.ts";

type Profile = Map<string, string>;

/** Each would make the manager run something, read its own files, use its own identity or call another host. */
const FORBIDDEN =
  /^(credential_process|credential_source|web_identity_token_file|sso_\w+|login_session|mfa_serial|ca_bundle|endpoint_url|services)$/;

const HEADER = /^\[\s*(?:profile\s+)?(["']?)(.*?)\1\s*\]\s*(?:[#;].*)?$/;
const SETTING = /^([\w.-]+)\s*[=:]\s*(.*)$/;

export function textOf(bytes: Buffer, subject: string): string {
  try {
    return decodeText(bytes, subject);
  } catch (error) {
    throw unauthorized(messageOf(error));
  }
}

const valueOf = (text: string) =>
  text
    .replace(/(^|\s)[#;].*$/, "")
    .trim()
    .replace(/^(["'])(.*)\1$/, "$2");

/** An error gives a line's number and never its text, which may be a secret. */
function parse(text: string, subject: string): Map<string, Profile> {
  const profiles = new Map<string, Profile>();
  const profileNamed = (name: string) => profiles.get(name) ?? profiles.set(name, new Map()).get(name)!;
  let current = "default";
  for (const [index, raw] of text.split(/\r\n?|\n/).entries()) {
    // A long run of spaces would keep the patterns busy for hours.
    const line = raw.trim().replaceAll(/\s+/g, " ");
    if (line === "" || /^[#;]/.test(line)) continue;
    const [header, setting] = [HEADER.exec(line), SETTING.exec(line)];
    if (header) profileNamed((current = header[2]!));
    else if (setting) profileNamed(current).set(setting[1]!.toLowerCase(), valueOf(setting[2]!));
    else throw unauthorized(`${subject} is no AWS credentials file: line ${index + 1} is not [name] or key = value`);
  }
  return profiles;
}

function isEncodedAgain(text: string): boolean {
  // Without its zero bytes, UTF-16 shows the same words.
  const decoded = Buffer.from(text, "base64").toString("latin1").replaceAll("\0", "");
  return /^[\w+/=\s-]+$/.test(text) && /aws_access_key_id|role_arn/i.test(decoded);
}

function roleOf(profile: Profile, arn: string): Role {
  return {
    RoleArn: arn,
    RoleSessionName: profile.get("role_session_name") || undefined,
    ExternalId: profile.get("external_id") || undefined,
    DurationSeconds: Number(profile.get("duration_seconds")) || undefined,
  };
}

function sourceOf(profiles: Map<string, Profile>, name: string, subject: string, via: string[] = []): Source {
  const profile = profiles.get(name);
  if (!profile) {
    const remedy = via.length > 0 ? "" : `: name one in the Secret's key "profile"`;
    throw unauthorized(`${subject} has no profile ${name}, only ${[...profiles.keys()].join(", ")}${remedy}`);
  }
  const where = `${subject}, in the profile ${name},`;
  const forbidden = [...profile.keys()].filter((key) => FORBIDDEN.test(key));
  if (forbidden.length > 0)
    throw unauthorized(`${where} sets ${forbidden.join(" and ")}, which a Secret may not: use access keys`);

  const [arn, parent] = [profile.get("role_arn"), profile.get("source_profile")];
  // As in the AWS CLI, a source profile's keys win over its role.
  if (!arn || (via.length > 0 && profile.has("aws_access_key_id"))) {
    const token = profile.has("aws_session_token") ? "aws_session_token" : "aws_security_token";
    const keys = keysFrom((key) => profile.get(key), ["aws_access_key_id", "aws_secret_access_key", token], where);
    return { keys, roles: [] };
  }
  if (!parent) throw unauthorized(`${where} has role_arn and no source_profile with the keys to assume it`);
  if (via.includes(name)) throw unauthorized(`${where} has a source_profile that leads back to it`);
  const { keys, roles } = sourceOf(profiles, parent, subject, [...via, name]);
  return { keys, roles: [...roles, roleOf(profile, arn)] };
}

/** Takes the profile that is named, or else `default`, or else the only one. */
export function readCredentialsFile(bytes: Buffer, subject: string, named?: string): Source {
  const text = textOf(bytes, subject);
  if (isEncodedAgain(text))
    throw unauthorized(`${subject} was base64-encoded twice: encode it once under data, or put it under stringData`);
  const profiles = parse(text, subject);
  if (profiles.size === 0) throw unauthorized(`${subject} is empty`);
  const [only = "default"] = profiles.size === 1 ? profiles.keys() : [];
  return sourceOf(profiles, named || only, subject);
}
