// A small HTTP cloud on loopback, to develop against. `npm run cloud` starts it and prints its settings.

import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

export async function startCloud() {
  const servers = new Map();
  const token = randomUUID();

  async function answer(request) {
    const { pathname, searchParams } = new URL(request.url, "http://cloud");
    const [, collection, id] = pathname.split("/");
    if (collection === "account") return { id: "tutorial" };
    if (collection === "images") return { id: "image-1" };
    if (request.method === "POST") {
      const server = {
        ...(await json(request)),
        id: randomUUID(),
        state: "running",
        address: `10.0.0.${servers.size + 2}`,
      };
      return servers.set(server.id, server).get(server.id);
    }
    if (request.method === "DELETE") return servers.delete(id) ? {} : undefined;
    if (id) return servers.get(id);
    const [label, value] = [searchParams.get("label"), searchParams.get("value")];
    return [...servers.values()].filter(({ labels }) => label in labels && (!value || labels[label] === value));
  }

  const server = createServer((request, response) => {
    if (request.headers.authorization !== `Bearer ${token}`) return void response.writeHead(401).end();
    answer(request).then(
      (body) => response.writeHead(body ? 200 : 404).end(JSON.stringify(body)),
      () => response.writeHead(400).end(),
    );
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const env = { ACME_URL: `http://127.0.0.1:${server.address().port}`, ACME_TOKEN: token };
  return { servers, env, stop: () => server.close().closeAllConnections() };
}

if (process.argv[1] === import.meta.filename) {
  const { env } = await startCloud();
  for (const [name, value] of Object.entries(env)) console.log(`export ${name}=${value}`);
}
