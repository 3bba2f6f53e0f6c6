import { once } from "node:events";
import { createServer } from "node:http";
import { onTestFinished } from "vitest";

/** A server on loopback that takes an API server's place, and the user's kubeconfig for it. */
export async function standInFor(user, answer) {
  const server = createServer((request, response) => answer(response, request));
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  const cluster = { server: `http://127.0.0.1:${server.address().port}`, "insecure-skip-tls-verify": true };
  const kubeconfig = {
    "current-context": "c",
    clusters: [{ name: "c", cluster }],
    contexts: [{ name: "c", context: { cluster: "c" } }],
  };
  return { server, kubeconfig: user.save("stand-in.kubeconfig", JSON.stringify(kubeconfig)) };
}
