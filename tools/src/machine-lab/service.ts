// The lab as a cloud for its provider. `machine-lab start` runs this on the lab's bridge, where a manager can reach it
// from this computer and from a Pod alike.

import { createServer, type IncomingMessage } from "node:http";
import { json } from "node:stream/consumers";
import pLimit from "p-limit";
import { messageOf } from "../message-of.ts";
import { createMachine, listBalancers, listMachines, machineLab, noCloudSeed } from "./lab.ts";
import { type Inventory, launchRequest, providerIDOf } from "./provider/client.ts";

const inventory = async (): Promise<Inventory> => ({
  lab: process.env.MACHINE_LAB ?? "",
  machines: await listMachines(),
  balancers: await listBalancers(),
});

/** A machine is a member of the balancer whose endpoint it is tagged with. */
async function rebalance(): Promise<void> {
  const { machines, balancers } = await inventory();
  for (const { name, endpoint, members } of balancers) {
    const wanted = machines.filter(({ tags }) => tags.endpoint === endpoint).map((machine) => machine.name);
    if (wanted.join() !== members.join()) await machineLab("balance", name, ...wanted);
  }
}

async function launch(name: string, request: IncomingMessage): Promise<void> {
  const { version, userData, tags } = launchRequest.parse(await json(request));
  const metaData = { "instance-id": tags.identity, "local-hostname": name, provider_id: providerIDOf(name) };
  const isRepeat = (await listMachines()).some((one) => one.name === name && one.tags.identity === tags.identity);
  if (!isRepeat)
    await createMachine({ name, version, tags, files: noCloudSeed(Buffer.from(userData, "base64"), metaData) });
  await machineLab("on", name);
}

const CHANGES: Record<string, (name: string, request: IncomingMessage) => Promise<unknown>> = {
  "PUT machines": (name, request) => launch(name, request).then(rebalance),
  "DELETE machines": (name) => machineLab("destroy", name).then(rebalance),
  "PUT balancers": (name) => machineLab("balance", name).then(rebalance),
  "DELETE balancers": (name) => machineLab("unbalance", name),
};

async function answer(request: IncomingMessage): Promise<Inventory> {
  const [, kind, name = ""] = (request.url ?? "").split("/");
  const change = CHANGES[`${request.method} ${kind}`];
  if (!change && request.method !== "GET") throw new Error(`There is no ${request.method} ${request.url}`);
  await change?.(name, request);
  return inventory();
}

// One request at a time, so that no answer shows a change that is half made.
const inTurn = pLimit(1);
const [host, port] = process.argv.slice(2);
createServer((request, response) => {
  inTurn(answer, request).then(
    (body) => response.end(JSON.stringify(body)),
    (error: unknown) => response.writeHead(500).end(messageOf(error)),
  );
}).listen(Number(port), host);
