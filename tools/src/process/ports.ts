import { once } from "node:events";
import { createServer, type Server } from "node:net";
import { messageOf } from "../message-of.ts";

const ATTEMPTS = 5;

/** Resolves with the port that the system chose. */
export async function listenOnLoopback(server: Server): Promise<number> {
  await once(server.listen(0, "127.0.0.1"), "listening");
  const address = server.address();
  if (address === null || typeof address === "string") throw new Error("The server has no TCP port");
  return address.port;
}

export async function freePort(): Promise<number> {
  const placeholder = createServer();
  const port = await listenOnLoopback(placeholder);
  await once(placeholder.close(), "close");
  return port;
}

/** For programs that cannot choose a port: anyone may take ours before they bind it, so that is retried. */
export async function onFreePort<T>(start: (port: number) => Promise<T>): Promise<T> {
  for (let attempt = 1; ; attempt++) {
    const port = await freePort();
    try {
      return await start(port);
    } catch (error) {
      if (attempt === ATTEMPTS || !/address already in use/i.test(messageOf(error))) throw error;
    }
  }
}
