import { once } from "node:events";
import { createServer } from "node:https";
import { connect } from "node:net";
import { systemClock } from "@ironherd/core";
import { newClient, newServer } from "@ironherd/core/pki";
import { expect, onTestFinished, test } from "vitest";
import { etcdCaller } from "../src/control-plane/etcd.ts";
import { intermediates } from "./support/intermediates.ts";

test("etcd is trusted under an intermediate CA, and not under another of the same root", async () => {
  const [issuer, sibling] = intermediates("etcd-ca", "sibling");
  const terms = { now: Date.now(), days: 1, algorithm: "ECDSA-P256" };
  const { certificate, key } = await newServer(issuer, ["localhost"], terms);
  const server = createServer({ cert: certificate + issuer.certificate, key }, (_, reply) => reply.end("{}"));
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());

  const statusTrusting = async (authority) =>
    etcdCaller({
      dial: async () => connect(server.address().port, "127.0.0.1"),
      authority: authority.certificate,
      client: await newClient(authority, { user: "ironherd" }, terms),
      clock: systemClock,
      signal: new AbortController().signal,
    })("node", "maintenance/status");
  await expect(statusTrusting(issuer)).resolves.toEqual({});
  await expect(statusTrusting(sibling)).rejects.toThrow("issuer certificate");
});
