import fc from "fast-check";
import { expect, test } from "vitest";
import { readCredentialsFile } from "../src/credentials/file.ts";

const SEEDED = { seed: 20_260_601, numRuns: 500 };
const KEYS = "aws_access_key_id = AKIA1\naws_secret_access_key = canary/5ecret+\n";

const read = (text, profile?) => readCredentialsFile(Buffer.from(text), "The file", profile);

const ENCODINGS = {
  plain: (text) => Buffer.from(text),
  marked: (text) => Buffer.from(`\uFEFF${text}`),
  little: (text) => Buffer.from(`\uFEFF${text}`, "utf16le"),
  big: (text) => Buffer.from(`\uFEFF${text}`, "utf16le").swap16(),
};

const secret = fc.stringMatching(/^[A-Za-z0-9/+]{16,40}={0,2}$/);
const keys = fc.record({
  accessKeyId: secret,
  secretAccessKey: secret,
  sessionToken: fc.option(secret, { nil: undefined }),
});
const profiles = fc.uniqueArray(
  fc.record({ name: fc.oneof(fc.stringMatching(/^[\w.@-]{1,12}$/), fc.constantFrom("default", "__proto__")), keys }),
  { minLength: 1, maxLength: 4, selector: ({ name }) => name },
);
const habits = fc.record({
  encoding: fc.constantFrom(...Object.keys(ENCODINGS)),
  newline: fc.constantFrom("\n", "\r\n", "\r", "\n\n", "\n# naïve: aws_access_key_id = old\n", "\r\n; [default]\r\n"),
  header: fc.constantFrom("[%]", "[profile %]", "[ % ]", '[profile "%"]'),
  equals: fc.constantFrom("=", " = ", "\t=\t", ": "),
  indent: fc.constantFrom("", "  ", "\t"),
  trailer: fc.constantFrom("", " ", " # rotated in May", "\t; mine"),
  quote: fc.constantFrom("", '"', "'"),
  upper: fc.boolean(),
});

function saved(all, { encoding, newline, header, equals, indent, trailer, quote, upper }) {
  const setting = (key, value) => value && (upper ? key.toUpperCase() : key) + equals + quote + value + quote;
  const lines = all.flatMap(({ name, keys: { accessKeyId, secretAccessKey, sessionToken } }) => [
    header.replace("%", name),
    setting("aws_secret_access_key", secretAccessKey),
    setting("region", "eu-west-1"),
    setting("aws_access_key_id", accessKeyId),
    setting("aws_session_token", sessionToken),
  ]);
  return ENCODINGS[encoding](
    lines
      .filter(Boolean)
      .map((line) => indent + line + trailer)
      .join(newline),
  );
}

test("each profile gives its own keys, however the file was saved", () => {
  const property = fc.property(profiles, habits, (all, manner) => {
    for (const { name, keys: own } of all)
      expect(readCredentialsFile(saved(all, manner), "The file", name)).toEqual({ keys: own, roles: [] });
  });
  fc.assert(property, SEEDED);
});

test("a file that was encoded twice is called so, however it was saved and wrapped", () => {
  const property = fc.property(profiles, habits, fc.boolean(), (all, manner, wrapped) => {
    const encoded = saved(all, manner).toString("base64");
    expect(() => read(wrapped ? encoded.replaceAll(/.{76}/g, "$&\n") : encoded)).toThrow("was base64-encoded twice");
  });
  fc.assert(property, SEEDED);
});

test("no error quotes a secret, whatever is cut out of the file or put into it", () => {
  const text = `[default]\n${KEYS}aws_session_token = canary\n`;
  const place = fc.nat(text.length);
  const property = fc.property(place, fc.nat(30), fc.string({ maxLength: 3 }), (at, cut, noise) => {
    let message = "";
    try {
      read(text.slice(0, at) + noise + text.slice(at + cut));
    } catch (error) {
      message = `${error.reason}: ${error.message}`;
    }
    expect(message).toMatch(/^(Unauthorized: The file(?!.*(canary|5ecret)).*)?$/);
  });
  fc.assert(property, SEEDED);
});

test("without a name it takes default, or else the only profile, and never guesses among others", () => {
  const other = "[other]\naws_access_key_id = AKIA2\naws_secret_access_key = x\n";
  const chosen = [`${other}[default]\n${KEYS}`, `[prod]\n${KEYS}`, KEYS].map((text) => read(text).keys.accessKeyId);
  expect(chosen).toEqual(["AKIA1", "AKIA1", "AKIA1"]);
  expect(() => read(`${other}[prod]\n${KEYS}`)).toThrow("has no profile default, only other, prod: name one");
});

test("roles are assumed from the innermost source profile outwards", () => {
  const text = `[default]\nrole_arn = b\nsource_profile = mid\nexternal_id = e\n[mid]\nrole_arn = a\nsource_profile = base\n[base]\n${KEYS}`;
  expect(read(text)).toMatchObject({
    keys: { accessKeyId: "AKIA1" },
    roles: [{ RoleArn: "a" }, { RoleArn: "b", ExternalId: "e" }],
  });
});

test.for([
  "credential_process",
  "Credential_Process",
  "web_identity_token_file",
  "credential_source",
  "sso_session",
  "sso_start_url",
  "login_session",
  "ca_bundle",
  "endpoint_url",
])("%s is refused by name, also beside keys and in a source profile", (key) => {
  const refusal = `sets ${key.toLowerCase()}, which a Secret may not`;
  expect(() => read(`[default]\n${KEYS}${key} = x\n`)).toThrow(refusal);
  expect(() => read(`[default]\nrole_arn = a\nsource_profile = base\n[base]\n${key} = x\n`)).toThrow(refusal);
});

test.for([
  ["", "is empty"],
  ["[default]\naws_access_key_id = AKIA1\n", "has no aws_secret_access_key"],
  ["[default]\nrole_arn = a\n", "has role_arn and no source_profile"],
  ["[default]\nrole_arn = a\nsource_profile = default\n", "leads back to it"],
  ["Access key ID,Secret access key\nAKIA1,canary\n", "line 1 is not [name] or key = value"],
])("%j is refused with its cause", ([text, message]) => {
  expect(() => read(text)).toThrow(message);
});

test("a header that is a Secret's worth of spaces is refused like any other", () => {
  expect(() => read(`[${" ".repeat(2 ** 20)}x`)).toThrow("line 1 is not [name]");
});
