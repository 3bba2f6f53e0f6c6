import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { scratchFolder } from "../../../packages/core/test/support/fleet.ts";

/** A certificate for loopback, the intermediate CA that issued it, and another intermediate of the same root. */
export function underIntermediate() {
  const cwd = scratchFolder();
  function issue(name, by?, more = "") {
    const request = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout ${name}.key -out ${name}`;
    const signer = by ? ` -CA ${by} -CAkey ${by}.key` : "";
    execFileSync("openssl", `${request} -subj /CN=${name}${signer}${more}`.split(" "), { cwd, stdio: "pipe" });
    return readFileSync(join(cwd, name), "utf8");
  }
  issue("root");
  const [issuer, sibling] = [issue("issuer", "root"), issue("sibling", "root")];
  const cert = issue("server", "issuer", " -addext subjectAltName=IP:127.0.0.1") + issuer;
  return { issuer, sibling, tls: { cert, key: readFileSync(join(cwd, "server.key"), "utf8") } };
}
