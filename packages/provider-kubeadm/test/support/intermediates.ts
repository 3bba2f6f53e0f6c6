import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { scratchFolder } from "../../../core/test/support/fleet.ts";

/** Certificate authorities of these names, under one root. */
export function intermediates(...names) {
  const cwd = scratchFolder();
  function issue(name, ...signer) {
    const request = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout ${name}.key -out ${name}.crt`;
    execFileSync("openssl", [...request.split(" "), "-subj", `/CN=${name}`, ...signer], { cwd, stdio: "pipe" });
    const [certificate, key] = ["crt", "key"].map((ending) => readFileSync(join(cwd, `${name}.${ending}`), "utf8"));
    return { certificate, key };
  }
  issue("root");
  return names.map((name) => issue(name, "-CA", "root.crt", "-CAkey", "root.key"));
}
