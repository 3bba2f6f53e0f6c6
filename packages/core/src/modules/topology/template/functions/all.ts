import { builtins } from "./builtins.ts";
import { casing } from "./casing.ts";
import { decimals } from "./decimals.ts";
import { dicts } from "./dicts.ts";
import { encoding } from "./encoding.ts";
import { json } from "./json.ts";
import { lists } from "./lists.ts";
import { logic } from "./logic.ts";
import { numbers } from "./numbers.ts";
import { paths } from "./paths.ts";
import { printing } from "./printing.ts";
import { regex } from "./regex.ts";
import type { TemplateFunction } from "./signature.ts";
import { strings } from "./strings.ts";
import { versions } from "./versions.ts";
import { yaml } from "./yaml.ts";

const GROUPS = [
  builtins,
  printing,
  strings,
  casing,
  lists,
  dicts,
  logic,
  numbers,
  decimals,
  regex,
  encoding,
  paths,
  json,
  yaml,
  versions,
];

/** Every function that a template may call. None reads a clock, the environment, a file or the network. */
export const FUNCTIONS: ReadonlyMap<string, TemplateFunction> = new Map(
  GROUPS.flatMap((group) => Object.entries(group)),
);
