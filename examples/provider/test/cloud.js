// A small HTTP cloud on loopback, to develop against. `npm run cloud` starts it and prints its settings.

import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

export async function startCloud() {
  const [servers, balancers] = [new Map(), new Map()];
  const token = randomUUID();

  async function answer(request) {
    const { pathname, searchParams } = new URL(request.url, "http://cloud");
    const [, collection, id, member] = pathname.split("/");
    if (collection === "account") return { id: "tutorial" };
    if (collection === "images") return { id: "image-1" };
    const all = collection === "servers" ? servers : balancers;
    if (request.method === "POST") {
      const own =
        all === servers
          ? { state: "running", address: `10.0.0.${all.size + 2}` }
          : { host: "api.acme.invalid", members: [] };
      const made = { ...(await json(request)), id: randomUUID(), ...own };
      return all.set(made.id, made).get(made.id);
    }
    if (member) {
      const members = all.get(id)?.members.filter((one) => one !== member);
      return (
        members && Object.assign(all.get(id), { members: request.method === "PUT" ? [...members, member] : members })
      );
    }
    if (request.method === "DELETE") return all.delete(id) ? {} : undefined;
    if (id) return all.get(id);
    const [label, value] = [searchParams.get("label"), searchParams.get("value")];
    return [...all.values()].filter(({ labels }) => label in labels && (!value || labels[label] === value));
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
  return { servers, balancers, env, stop: () => server.close().closeAllConnections() };
}

if (process.argv[1] === import.meta.filename) {
  const { env } = await startCloud();
  for (const [name, value] of Object.entries(env)) console.log(`export ${name}=${value}`);
}
