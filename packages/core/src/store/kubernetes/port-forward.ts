// Kubernetes' channel protocol over a WebSocket: each message begins with its channel, and the first on each
// channel holds only the port's number.

import { Duplex } from "node:stream";
import type { WebSocket } from "undici";

export const CHANNEL_PROTOCOL = "v4.channel.k8s.io";

const DATA = 0;
const PORT_BYTES = 2;

/** Wraps one forwarded connection as a stream. A message on the kubelet's error channel destroys it. */
export function forwardedStream(socket: WebSocket, signal: AbortSignal | undefined): Promise<Duplex> {
  const greeted = new Set<number | undefined>();
  const stream = new Duplex({
    signal,
    read() {},
    write(chunk: Buffer, _encoding, written) {
      socket.send(Buffer.concat([Buffer.of(DATA), chunk]));
      written();
    },
    destroy(error, destroyed) {
      socket.close();
      destroyed(error);
    },
  });
  socket.binaryType = "arraybuffer";
  socket.addEventListener("message", ({ data }) => {
    const message = Buffer.from(data as ArrayBuffer);
    const payload = message.subarray(greeted.has(message[0]) ? 1 : 1 + PORT_BYTES);
    greeted.add(message[0]);
    if (payload.length === 0) return;
    if (message[0] === DATA) stream.push(payload);
    else stream.destroy(new Error(payload.toString()));
  });
  socket.addEventListener("close", () => stream.push(null));
  socket.addEventListener("error", () => stream.destroy(new Error("the port-forward was refused or cut off")));
  return new Promise((resolve, reject) => {
    stream.on("error", reject);
    socket.addEventListener("open", () => resolve(stream));
  });
}
