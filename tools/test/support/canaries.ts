// Every secret that a test's user handles, or that the product makes, is a canary: when the test ends it is looked
// for in all that the commands printed, and in the events, statuses and annotations of every store.

import { readdirSync } from "node:fs";
import { basename, join } from "node:path";
import { runningKubernetes } from "@ironherd/tools";
import Sqlite from "libsql";
import { parseAllDocuments } from "yaml";

/** A shorter one, such as "password", would be found in honest messages. */
const SHORTEST = 10;
const SECRET_NAME = /(password|secret|secret_?access_?key|token|key-data|credentials|^value|\.key)$/i;

const SECRETS_IN_TEXT = [
  /(?:password|secret|secret_access_key|token|key-data)["']?[ \t]*[:=][ \t]*["']?([^\s"',{}$]+)/gi,
  /PRIVATE KEY-----\s+\S{64}\s+(\S{20,})/g,
  /([\w-]*canary[\w-]*)/gi,
];

const decoded = (value) => Buffer.from(String(value), "base64").toString();

/** Printing a Secret is what these are for. */
const printsSecrets = (args: string[]) => /^(kubeconfig|generate|get secrets?)\b/.test(args.join(" "));

function embeddedObjectsIn(folder: string) {
  const files = readdirSync(folder, { recursive: true, encoding: "utf8" });
  return files
    .filter((file) => basename(file) === "ironherd.db")
    .flatMap((file) => {
      const database = new Sqlite(join(folder, file));
      // With its history, so that what was said only for a moment counts too.
      const rows = database.prepare("SELECT body FROM changes UNION SELECT body FROM objects").all();
      database.close();
      return rows.map(({ body }) => JSON.parse(body));
    });
}

export class Canaries {
  readonly #secrets = new Set<string>();

  /** From the environment, or from a Secret. */
  learnValue(name: string, value: string, owner = ""): void {
    const isPlain = SECRET_NAME.test(name) && /^[^\s#]+$/.test(value.trim()) && !owner.includes(value);
    if (isPlain) this.#add(value.trim());
    if (value.length >= 4 * SHORTEST) this.#secrets.add(Buffer.from(value).toString("base64"));
    for (const pattern of SECRETS_IN_TEXT) for (const [, secret] of value.matchAll(pattern)) this.#add(secret);
  }

  /** Manifests, or a file of credentials. */
  learnFile(text: string): void {
    if (!/\bkind"?: *"?(?!Config\b)\w/.test(text)) return this.learnValue("", text);
    if (!/\bkind"?: *"?Secret/.test(text)) return;
    for (const document of parseAllDocuments(text))
      if (document.errors.length === 0) this.#learnObject(document.toJS());
  }

  /** Each place where one was found, with the text around it. */
  async leaks(home: string, commands: { args: string[]; output: { stdout: string; stderr: string } }[]) {
    const inLabs = await Promise.all([...runningKubernetes].map((lab) => lab.contents()));
    const objects = [...embeddedObjectsIn(home), ...inLabs.flat()];
    for (const object of objects) this.#learnObject(object);

    const printed = commands.map(({ args, output: { stdout, stderr } }) => ({
      place: `the output of "ironherd ${args.join(" ")}"`,
      text: printsSecrets(args) ? stderr : stdout + stderr,
    }));
    const stored = objects.map(({ kind, metadata, message, status }) => {
      const { "kubectl.kubernetes.io/last-applied-configuration": _asDeclared, ...notes } = metadata.annotations ?? {};
      return { place: `${kind} ${metadata.name}`, text: JSON.stringify([message, status, notes]) };
    });
    const places = [...printed, ...stored];
    const everything = places.map(({ text }) => text).join("\n");
    return [...this.#secrets]
      .filter((secret) => everything.includes(secret))
      .map((secret) => {
        const { place, text } = places.find((one) => one.text.includes(secret));
        const at = text.indexOf(secret);
        return `${place}: ${text.slice(Math.max(0, at - 80), at + 80)}`;
      });
  }

  #learnObject(object): void {
    if (object?.kind !== "Secret") return;
    const name = String(object.metadata?.name);
    for (const [key, value] of Object.entries(object.data ?? {})) this.learnValue(key, decoded(value), name);
    for (const [key, value] of Object.entries(object.stringData ?? {})) this.learnValue(key, String(value), name);
  }

  #add(secret: string): void {
    if (secret.length >= SHORTEST) this.#secrets.add(secret).add(Buffer.from(secret).toString("base64"));
  }
}
