import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { messageOf } from "../../message-of.ts";
import { listenOnLoopback } from "../../process/ports.ts";
import type { MotoLab } from "../moto.ts";
import { strictEc2 } from "./ec2.ts";
import { type Exchange, readExchange } from "./exchange.ts";
import { type Failure, Faults, type Hold, type Target } from "./faults.ts";
import { Lag } from "./lag.ts";
import { Launches, type TerminatedReplay } from "./launches.ts";
import { isDryRun, Permissions } from "./permissions.ts";
import { Refusal, type Reply } from "./query.ts";
import { RateLimits } from "./rate-limits.ts";
import { Refreshes } from "./refreshes.ts";
import { SecretVersions } from "./secret-versions.ts";
import { checkServiceLimits } from "./service-limits.ts";
import { Targets } from "./targets.ts";
import { Visibility } from "./visibility.ts";

export interface StrictAwsOptions {
  /**
   * What repeating the launch of a terminated instance gives. AWS has both answers: the instance in its
   * current state (the default here), and the error IdempotentInstanceTerminated.
   */
  terminatedReplay?: TerminatedReplay;
  /** Throttles launches and tags as EC2 does for an account whose limits have not been raised. */
  rateLimits?: boolean;
}

export interface AwsCall {
  service: string;
  accessKeyId: string;
  action: string;
  params: URLSearchParams;
}

export interface StrictAws {
  url: string;
  env: Record<string, string>;
  /** Every client request, in order of arrival. One with EC2's DryRun has the action "DryRun". */
  calls: AwsCall[];
  /** Denies every IAM action but these, such as "ec2:CreateTags". Without a list, it allows all again. */
  allowOnly: (actions?: readonly string[]) => void;
  /** The IAM actions that have been denied. */
  denied: ReadonlySet<string>;
  /** The actions that `rateLimits` has refused. */
  throttled: readonly string[];
  /** Only `left` more instances of this type can be launched, until the result is called. */
  exhaust: (instanceType: string, left?: number) => () => void;
  /** Instances launched from now on cannot be described or terminated, until the result is called. */
  hideNewInstances: () => () => void;
  /** No instance can be described, until the result is called. */
  hideAllInstances: () => () => void;
  /** Each part of a network that is made from now on is missing from this many listings that should have it. */
  lagListings: (count: number) => void;
  /** The next part of a network that this action makes is missing from listings, until the result is called. */
  hideNext: (action: string) => () => void;
  /** Holds the next request before it reaches moto, or its reply after moto has acted. */
  holdNext: (action: Target, when: "before" | "after") => Hold;
  /** moto acts on the next request, and then the client's socket is destroyed. */
  loseNextReply: (action: string) => void;
  /** The same for every such request, until the result is called. */
  loseReplies: (action: Target) => () => void;
  /** Refuses requests before they reach moto, until the result is called or `times` runs out. */
  fail: (action: Target, failure: Failure) => () => void;
  refreshes: Pick<Refreshes, "all" | "stalled">;
  /** Leaves moto running. */
  stop: () => Promise<void>;
}

/** Starts a loopback proxy that adds to moto the rules and the faults of the real AWS. */
export async function startStrictAws(moto: MotoLab, options: StrictAwsOptions = {}): Promise<StrictAws> {
  const calls: AwsCall[] = [];
  const faults = new Faults();
  const visibility = new Visibility();
  const lag = new Lag();
  const rateLimits = new RateLimits();
  const permissions = new Permissions();
  const targets = new Targets();
  const secretVersions = new SecretVersions();
  const refreshes = new Refreshes();
  const launches = new Launches(visibility, options.terminatedReplay ?? "instance");
  const ec2 = strictEc2(visibility, launches);
  const carryOut = oneAtATime(async (exchange) => {
    const { service, action, params, region, ask, passThrough } = exchange;
    permissions.check(exchange);
    checkServiceLimits(exchange);
    secretVersions.check(exchange);
    await targets.check(exchange);
    const isEc2 = service === "ec2" && params.has("Action");
    const reply = (await refreshes.serve(exchange)) ?? (await (isEc2 ? ec2(params, region, ask) : passThrough()));
    targets.note(exchange, reply);
    return lag.apply(action, reply);
  });

  async function serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const exchange = await readExchange(request, moto.url);
    const { service, accessKeyId, params } = exchange;
    const action = isDryRun(exchange) ? "DryRun" : exchange.action;
    calls.push({ service, accessKeyId, action, params });
    const reply = await faults
      .around(action, () => {
        if (options.rateLimits) rateLimits.check(exchange);
        return carryOut(exchange);
      })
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
    refreshes,
    allowOnly: (actions) => permissions.allowOnly(actions),
    denied: permissions.denied,
    throttled: rateLimits.throttled,
    exhaust: (instanceType, left = 0) => launches.exhaust(instanceType, left),
    hideNewInstances: () => visibility.hideNew(),
    hideAllInstances: () => visibility.hideAll(),
    holdNext: (action, when) => faults.holdNext(action, when),
    loseNextReply: (action) => void faults.loseReplies(action, 1),
    loseReplies: (action) => faults.loseReplies(action, Infinity),
    lagListings: (count) => lag.delayAll(count),
    hideNext: (action) => lag.hideNext(action),
    fail: (action, failure) => faults.fail(action, failure),
    async stop() {
      server.close().closeAllConnections();
      await once(server, "close");
    },
  };
}

/** Taking turns makes a launch and the record of its token one step. moto uses a single core anyway. */
function oneAtATime(carryOut: (exchange: Exchange) => Promise<Reply>): typeof carryOut {
  let previous: Promise<unknown> = Promise.resolve();
  return (exchange) => {
    const reply = previous.then(() => carryOut(exchange)).catch((error: unknown) => errorReply(error, exchange));
    previous = reply;
    return reply;
  };
}

function errorReply(error: unknown, { service }: Exchange): Reply {
  const refusal = error instanceof Refusal ? error : new Refusal("InternalError", messageOf(error), 500);
  return refusal.replyFrom(service);
}
