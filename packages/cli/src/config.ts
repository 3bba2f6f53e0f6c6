// The user's own settings. The file is never looked for in the working directory, as it names code to run.

import { existsSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { decodeText, InputError, messageOf, parseYamlDocument } from "@ironherd/core/provider";

export interface Config {
  providers: string[];
  withoutProviders: string[];
}

function parseConfig(file: string): Config {
  const document = parseYamlDocument(decodeText(readFileSync(file)), "1.2") ?? {};
  const { providers, withoutProviders, ...others } = document as Record<string, unknown>;
  const [stray] = Object.keys(others);
  if (stray !== undefined) throw new Error("it must be a mapping with only the keys providers and withoutProviders");
  const names = (list: unknown, key: string) => {
    if (Array.isArray(list) && list.every((name) => typeof name === "string")) return list;
    throw new Error(`${key} must be a list of names`);
  };
  return {
    providers: names(providers ?? [], "providers").map((name) =>
      name.startsWith(".") ? resolve(dirname(file), name) : name,
    ),
    withoutProviders: names(withoutProviders ?? [], "withoutProviders"),
  };
}

export function readConfig(named = process.env.IRONHERD_CONFIG || undefined): Config {
  const file = named ?? join(process.env.XDG_CONFIG_HOME || join(homedir(), ".config"), "ironherd", "config.yaml");
  if (named === undefined && !existsSync(file)) return { providers: [], withoutProviders: [] };
  try {
    return parseConfig(file);
  } catch (error) {
    throw new InputError(`cannot use the config file ${file}: ${messageOf(error).split("\n")[0]}`);
  }
}
