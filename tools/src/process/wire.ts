import { once } from "node:events";
import { connect, createServer, type Socket } from "node:net";
import { listenOnLoopback } from "./ports.ts";

/** A TCP connection to a server on loopback that can fail as networks do. */
export interface Wire {
  port: number;
  /** The connections that are open carry nothing more and never close, as when a NAT forgets them. Returns how many. */
  silence(): number;
  /** While it is cut, every connection is reset. */
  cut(isCut: boolean): void;
  stop(): Promise<void>;
}

export async function startWire(toPort: number): Promise<Wire> {
  const sockets = new Set<Socket>();
  const carrying = new Map<Socket, Socket>();
  let refusing = false;
  const server = createServer((near) => {
    if (refusing) return void near.destroy();
    const far = connect(toPort, "127.0.0.1");
    carrying.set(near, far);
    for (const socket of [near, far]) {
      sockets.add(socket.setNoDelay());
      socket.on("error", () => {});
      socket.on("close", () => {
        sockets.delete(socket);
        if (carrying.delete(near)) (socket === near ? far : near).destroySoon();
      });
    }
    near.pipe(far).pipe(near);
  });
  const reset = () => sockets.forEach((socket) => socket.destroy());

  return {
    port: await listenOnLoopback(server),
    silence() {
      const count = carrying.size;
      for (const socket of [...carrying].flat()) socket.unpipe().pause();
      carrying.clear();
      return count;
    },
    cut(isCut) {
      refusing = isCut;
      if (isCut) reset();
    },
    async stop() {
      reset();
      await once(server.close(), "close");
    },
  };
}
