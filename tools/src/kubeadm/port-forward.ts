// Stands in for the one thing of a kubelet that needs a running Pod. A real API server passes port-forwards on to it.

import { createServer } from "node:https";
import { connect } from "node:net";
import { WebSocketServer } from "ws";
import { listenOnLoopback } from "../process/ports.ts";

const [DATA, ERROR] = [0, 1];

export interface Forwarding {
  /** The kubelet's own, which the API server does not check. */
  tls: { cert: Buffer; key: Buffer };
  /** The only Pod and port that it knows. */
  pod: { namespace: string; name: string; port: number };
  to: { host: string; port: number };
}

export async function startPortForward({ tls, pod, to }: Forwarding) {
  const server = createServer(tls);
  const sockets = new WebSocketServer({ server, path: `/portForward/${pod.namespace}/${pod.name}` });
  sockets.on("connection", (socket, request) => {
    const send = (channel: number, bytes: Buffer) => socket.send(Buffer.concat([Buffer.of(channel), bytes]));
    if (!request.url?.endsWith(`?port=${pod.port}`)) return socket.close();
    for (const channel of [DATA, ERROR]) send(channel, Buffer.of(pod.port & 0xff, pod.port >> 8));
    const target = connect(to)
      .on("data", (bytes) => send(DATA, bytes))
      .on("error", (error) => send(ERROR, Buffer.from(`error forwarding port ${pod.port}: ${error.message}`)))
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
