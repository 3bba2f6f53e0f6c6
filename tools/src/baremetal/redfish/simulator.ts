// A Redfish service on loopback: sessions, ETags and tasks in front of simulated servers. It never fetches an image.

import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { createServer as createTlsServer } from "node:https";
import { text } from "node:stream/consumers";
import { messageOf } from "../../message-of.ts";
import { listenOnLoopback } from "../../process/ports.ts";
import { type Firmware, VENDORS } from "./firmware.ts";
import { type Body, type Dialect, ROOT, Tree } from "./resources.ts";
import { Refusal, Server } from "./server.ts";

export interface RedfishOptions extends Dialect {
  vendor?: keyof typeof VENDORS;
  /** 1 unless set. */
  systems?: number;
  /** The media types of each virtual drive: a CD and a USB stick unless set. */
  drives?: string[][];
  /** Answers each change with a task, and makes it only when the task has been asked about twice. */
  tasks?: boolean;
  /**
   * "required" refuses a PATCH without the current ETag, and "strong" also refuses it in the weak form that it gives
   * out. "refused" takes a PATCH only without one. "uncompressed" requires one from a reply that offered no compression.
   */
  etags?: "required" | "strong" | "refused" | "uncompressed";
  /** PEM. */
  tls?: { cert: string; key: string };
}

export interface Call {
  method: string;
  path: string;
}

export interface RedfishLab {
  url: string;
  username: string;
  password: string;
  servers: Server[];
  /** For `spec.bmc.address`. */
  addressOf(server: Server): string;
  calls: Call[];
  /** Those calls that asked for a change to a server. */
  changes: Call[];
  /** The tokens of those that are open, by path. */
  sessions: Map<string, string>;
  /** Sees each request first, and returns true to keep it from the simulator. */
  intercept?: (call: Call, response: ServerResponse) => boolean | undefined;
  stop(): Promise<void>;
}

interface Reply {
  status: number;
  body?: Body;
  headers?: Record<string, string>;
}

const MOST_SESSIONS = 64;

const etagOf = (body: Body | undefined) =>
  `"${createHash("sha1").update(JSON.stringify(body)).digest("hex").slice(0, 8)}"`;

function refusalOf(error: unknown): Reply {
  const {
    status,
    id: MessageId,
    relatedProperties: RelatedProperties,
  } = error instanceof Refusal ? error : new Refusal(400, "");
  const info = [{ MessageId, Message: messageOf(error), RelatedProperties, Severity: "Critical" }];
  const body = { error: { code: MessageId, message: "See ExtendedInfo.", "@Message.ExtendedInfo": info } };
  return { status, body };
}

class Service {
  readonly #lab: RedfishLab;
  readonly #tree: Tree;
  readonly #options: RedfishOptions;
  readonly #monitors = new Map<string, () => Reply>();

  constructor(lab: RedfishLab, tree: Tree, options: RedfishOptions) {
    this.#lab = lab;
    this.#tree = tree;
    this.#options = options;
  }

  answer(call: Call, { headers }: IncomingMessage, body: Body): Reply {
    const { method, path } = call;
    const { sessions, username, password } = this.#lab;
    const resource = this.#tree.resources.get(path);
    if (resource && method === "POST" && path === this.#tree.pathOf("SessionService/Sessions"))
      return this.#logIn(body);
    const known =
      headers.authorization === `Basic ${Buffer.from(`${username}:${password}`).toString("base64")}` ||
      [...sessions.values()].includes(String(headers["x-auth-token"]));
    if (!known && !ROOT.startsWith(path)) throw new Refusal(401, "There is no valid session.");
    if (method === "DELETE" && sessions.delete(path)) return { status: 204 };
    const monitor = this.#monitors.get(path);
    if (monitor) return monitor();
    if (!resource) throw new Refusal(404, `The resource at ${path} was not found.`);

    const current = resource.get?.();
    const compressed = this.#options.etags === "uncompressed" && headers["accept-encoding"]?.includes("gzip");
    if (method === "GET" && current)
      return { status: 200, body: current, headers: { ETag: `W/${etagOf(compressed ? { compressed } : current)}` } };
    const change = { POST: resource.post, PATCH: resource.patch }[method];
    if (!change) throw new Refusal(405, `${method} is not allowed here.`);
    if (method === "PATCH") this.#checkEtag(headers["if-match"], etagOf(current));
    this.#lab.changes.push(call);
    if (this.#options.tasks) return this.#beginTask(() => change(body));
    change(body);
    return { status: 204 };
  }

  #checkEtag(sent: string | undefined, current: string): void {
    const { etags } = this.#options;
    if (!sent && etags && etags !== "refused") throw new Refusal(428, "If-Match is required.");
    if (sent && (etags === "refused" || (sent !== current && (etags === "strong" || sent !== `W/${current}`))))
      throw new Refusal(412, "The ETag does not match.");
  }

  #logIn({ UserName, Password }: Body): Reply {
    const { sessions, username, password } = this.#lab;
    if (UserName !== username || Password !== password) throw new Refusal(401, "The credentials are wrong.");
    if (sessions.size >= MOST_SESSIONS) throw new Refusal(503, "There are too many sessions.");
    const [Id, token] = [randomBytes(4).toString("hex"), randomBytes(16).toString("hex")];
    const path = this.#tree.pathOf(`SessionService/Sessions/${Id}`);
    sessions.set(path, token);
    const body = { "@odata.id": path, "@odata.type": "#Session.v1_1_0.Session", Id, Name: "Session", UserName };
    return { status: 201, body, headers: { "X-Auth-Token": token, Location: path } };
  }

  #beginTask(work: () => void): Reply {
    const Id = String(this.#monitors.size + 1);
    const path = this.#tree.pathOf(`TaskService/TaskMonitors/${Id}`);
    const task = { "@odata.id": path, "@odata.type": "#Task.v1_4_3.Task", Id, Name: "Task" };
    const running = { status: 202, body: { ...task, TaskState: "Running" }, headers: { Location: path } };
    const finish = (): Body => {
      try {
        work();
        return { TaskState: "Completed", TaskStatus: "OK" };
      } catch (error) {
        return { TaskState: "Exception", TaskStatus: "Critical", Messages: [{ Message: messageOf(error) }] };
      }
    };
    let [looks, outcome]: [number, Body?] = [0];
    this.#monitors.set(path, () =>
      ++looks < 2 ? running : { status: 200, body: { ...task, ...(outcome ??= finish()) } },
    );
    return running;
  }
}

export async function startRedfish(options: RedfishOptions = {}): Promise<RedfishLab> {
  const { systems = 1, drives = [["CD", "DVD"], ["USBStick"]], tls } = options;
  const firmware: Firmware = options.vendor ? VENDORS[options.vendor] : {};
  const models = firmware.drives ?? drives.map((types) => ({ types }));
  const servers = Array.from({ length: systems }, (_, index) => new Server(`node${index}`, index, models, firmware));
  const tree = new Tree(servers, options);
  const listener = tls ? createTlsServer(tls) : createServer();
  const [scheme, host] = [tls ? "https" : "http", `127.0.0.1:${await listenOnLoopback(listener)}`];
  const lab: RedfishLab = {
    url: `${scheme}://${host}`,
    username: "admin",
    password: randomBytes(12).toString("hex"),
    servers,
    addressOf: ({ id }) => `redfish-virtualmedia+${scheme}://${host}${tree.pathOf(`Systems/${id}`)}`,
    calls: [],
    changes: [],
    sessions: new Map(),
    async stop() {
      if (!listener.listening) return;
      const closed = once(listener.close(), "close");
      listener.closeAllConnections();
      await closed;
    },
  };
  const service = new Service(lab, tree, options);

  async function serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const call = { method: request.method ?? "", path: (request.url ?? "").replace(/\/$/, "") };
    lab.calls.push(call);
    if (lab.intercept?.(call, response)) return;
    const { status, body, headers } = await text(request)
      .then((sent) => service.answer(call, request, JSON.parse(sent || "{}") as Body))
      .catch(refusalOf);
    const content = body && { "Content-Type": "application/json" };
    response.writeHead(status, { "OData-Version": "4.0", ...content, ...headers }).end(body && JSON.stringify(body));
  }
  listener.on("request", (request: IncomingMessage, response: ServerResponse) => void serve(request, response));
  return lab;
}
