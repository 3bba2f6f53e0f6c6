import { once } from "node:events";
import { connect, createServer, type Socket } from "node:net";
import { Transform } from "node:stream";
import { listenOnLoopback } from "./ports.ts";

/** A TCP connection to a server on loopback that can fail as networks do. */
export interface Wire {
  port: number;
  /** The connections that are open carry nothing more and never close, as when a NAT forgets them. Returns how many. */
  silence(): number;
  /** While it is cut, every connection is reset. */
  cut(isCut: boolean): void;
  /** Asked about each piece that a client sends. */
  fate: () => "pass" | "stall" | "cut";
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
    const screen = new Transform({
      transform(chunk, _encoding, next) {
        const fate = wire.fate();
        if (fate === "cut") near.destroy();
        next(null, fate === "pass" ? chunk : undefined);
      },
    });
    near.pipe(screen).pipe(far).pipe(near);
  });
  const reset = () => sockets.forEach((socket) => socket.destroy());

  const wire: Wire = {
    port: await listenOnLoopback(server),
    fate: () => "pass",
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
  return wire;
}
