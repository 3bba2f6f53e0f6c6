// `generate provider` hands out the tutorial's provider, so the published package needs a copy of it.

import { cpSync, renameSync, rmSync } from "node:fs";
import { basename, join } from "node:path";

const target = join(import.meta.dirname, "dist", "skeleton");
const filter = (path) => !["node_modules", "dist", "package-lock.json", ".ironherd"].includes(basename(path));
rmSync(target, { recursive: true, force: true });
cpSync(join(import.meta.dirname, "..", "..", "examples", "provider"), target, { recursive: true, filter });
// Under its own name, tools would take it for a package inside this one.
renameSync(join(target, "package.json"), join(target, "package.json.template"));
