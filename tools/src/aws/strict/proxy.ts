import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { messageOf } from "../../message-of.ts";
import { listenOnLoopback } from "../../process/ports.ts";
import type { MotoLab } from "../moto.ts";
import { strictEc2, type StrictEc2 } from "./ec2.ts";
import { readExchange, type Exchange } from "./exchange.ts";
import { Faults, type Failure, type Hold } from "./faults.ts";
import type { TerminatedReplay } from "./launches.ts";
import { Refusal, type Reply } from "./query.ts";
import { Visibility } from "./visibility.ts";

export interface StrictAwsOptions {
  /**
   * What repeating the launch of a terminated instance gives. AWS has both answers: the instance in its
   * current state (the default here), and the error IdempotentInstanceTerminated.
   */
  terminatedReplay?: TerminatedReplay;
}

export interface AwsCall {
  action: string;
  params: URLSearchParams;
}

export interface StrictAws {
  url: string;
  env: Record<string, string>;
  /** Every client request, in order of arrival. */
  calls: AwsCall[];
  /** Instances launched from now on cannot be described or terminated, until the result is called. */
  hideNewInstances: () => () => void;
  /** No instance can be described, until the result is called. */
  hideAllInstances: () => () => void;
  /** Holds the next request before it reaches moto, or its reply after moto has acted. */
  holdNext: (action: string, when: "before" | "after") => Hold;
  /** moto acts on the next request, and then the client's socket is destroyed. */
  loseNextReply: (action: string) => void;
  /** Refuses requests before they reach moto, until the result is called or `times` runs out. */
  fail: (action: string, failure: Failure) => () => void;
  /** Leaves moto running. */
  stop: () => Promise<void>;
}

/** Starts a loopback proxy that adds to moto the rules and the faults of the real EC2. */
export async function startStrictAws(moto: MotoLab, options: StrictAwsOptions = {}): Promise<StrictAws> {
  const calls: AwsCall[] = [];
  const faults = new Faults();
  const visibility = new Visibility();
  const carryOut = oneAtATime(strictEc2(visibility, options.terminatedReplay ?? "instance"));

  async function serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const exchange = await readExchange(request, moto.url);
    calls.push({ action: exchange.action, params: exchange.params });
    const reply = await faults
      .around(exchange.action, () => carryOut(exchange))
      .catch((error: unknown) => errorReply(error, exchange));
    if (reply === "lost") response.destroy();
    else response.writeHead(reply.status, reply.headers).end(reply.body);
  }

  const server = createServer((request, response) => void serve(request, response).catch(() => response.destroy()));
  // Closing an idle connection can race with a client's reuse of it: a fault that no test asked for.
  server.keepAliveTimeout = 0;
  const url = `http://127.0.0.1:${await listenOnLoopback(server)}`;

  return {
    url,
    env: { ...moto.env, AWS_ENDPOINT_URL: url },
    calls,
    hideNewInstances: () => visibility.hideNew(),
    hideAllInstances: () => visibility.hideAll(),
    holdNext: (action, when) => faults.holdNext(action, when),
    loseNextReply: (action) => faults.loseNextReply(action),
    fail: (action, failure) => faults.fail(action, failure),
    async stop() {
      server.close().closeAllConnections();
      await once(server, "close");
    },
  };
}

/** Taking turns makes a launch and the record of its token one step. moto uses a single core anyway. */
function oneAtATime(ec2: StrictEc2): (exchange: Exchange) => Promise<Reply> {
  let previous: Promise<unknown> = Promise.resolve();
  return (exchange) => {
    const { service, params, region, ask, passThrough } = exchange;
    const reply = previous
      .then(() => (service === "ec2" && params.has("Action") ? ec2(params, region, ask) : passThrough()))
      .catch((error: unknown) => errorReply(error, exchange));
    previous = reply;
    return reply;
  };
}

function errorReply(error: unknown, { service }: Exchange): Reply {
  const refusal = error instanceof Refusal ? error : new Refusal("InternalError", messageOf(error), 500);
  return refusal.replyFrom(service);
}
