// Stands in for the one thing of a kubelet that needs a running Pod. A real API server passes port-forwards on to it.

import { createServer } from "node:https";
import { connect } from "node:net";
import { WebSocketServer } from "ws";
import { listenOnLoopback } from "../process/ports.ts";

const [DATA, ERROR] = [0, 1];

/** A port of a Pod in kube-system, and where it leads. */
export interface PodPort {
  pod: string;
  port: number;
  to: { host: string; port: number };
}

export interface Forwarding {
  /** The kubelet's own, which the API server does not check. */
  tls: { cert: Buffer; key: Buffer };
  ports: PodPort[];
}

export async function startPortForward({ tls, ports }: Forwarding) {
  const server = createServer(tls);
  const sockets = new WebSocketServer({ server });
  sockets.on("connection", (socket, request) => {
    const send = (channel: number, bytes: Buffer) => socket.send(Buffer.concat([Buffer.of(channel), bytes]));
    const asked = ports.find(({ pod, port }) => request.url === `/portForward/kube-system/${pod}?port=${port}`);
    if (!asked) return socket.close();
    const { port, to } = asked;
    for (const channel of [DATA, ERROR]) send(channel, Buffer.of(port & 0xff, port >> 8));
    const target = connect(to)
      .on("data", (bytes) => send(DATA, bytes))
      .on("error", (error) => send(ERROR, Buffer.from(`error forwarding port ${port}: ${error.message}`)))
      .on("close", () => socket.close());
    socket
      .on("message", (message: Buffer) => target.write(message.subarray(1)))
      .on("error", () => target.destroy())
      .on("close", () => target.destroy());
  });
  return {
    port: await listenOnLoopback(server),
    stop() {
      for (const socket of sockets.clients) socket.terminate();
      server.close().closeAllConnections();
    },
  };
}
