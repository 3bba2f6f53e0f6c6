import { posix } from "node:path";
import { checkBytes } from "../limits.ts";
import { fixed, string, type Functions } from "./signature.ts";

/** Linux's PATH_MAX. Node's normalize takes quadratic time on some longer paths. */
const MAX_PATH_BYTES = 4096;

function cleanPath(path: string): string {
  checkBytes(path.length, "a path", MAX_PATH_BYTES);
  return posix.normalize(path).replace(/(?<=[^])\/$/, "");
}

const base = fixed([string], (path) => posix.basename(path) || (path === "" ? "." : "/"));
const dir = fixed([string], (path) => cleanPath(path.slice(0, path.lastIndexOf("/") + 1)));
const clean = fixed([string], cleanPath);
const ext = fixed([string], (path) =>
  path.lastIndexOf(".") > path.lastIndexOf("/") ? path.slice(path.lastIndexOf(".")) : "",
);
const isAbs = fixed([string], (path) => path.startsWith("/"));

/** The `os` forms follow Linux wherever the engine runs, so that a class gives one result. */
export const paths: Functions = {
  base,
  dir,
  clean,
  ext,
  isAbs,
  osBase: base,
  osDir: dir,
  osClean: clean,
  osExt: ext,
  osIsAbs: isAbs,
};
