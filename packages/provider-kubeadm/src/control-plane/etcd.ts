// etcd's members, reached through the API server's port-forward and spoken to through etcd's JSON gateway.

import { once } from "node:events";
import { type IncomingMessage, request } from "node:http";
import type { Duplex } from "node:stream";
import { json } from "node:stream/consumers";
import { connect } from "node:tls";
import { type Clock, messageOf, withTimeout } from "@ironherd/core/provider";
import * as z from "zod";
import type { KeyPair } from "../pki/secrets.ts";
import type { Etcd, Member } from "./next-step.ts";

/** Calls one method on the member that runs on a Node. */
export type EtcdCall = (node: string, method: string, body?: object) => Promise<unknown>;

export interface EtcdAccess {
  dial: (node: string, signal: AbortSignal) => Promise<Duplex>;
  authority: string;
  client: KeyPair;
  clock: Clock;
  signal: AbortSignal;
}

const TIMEOUT_MS = 10_000;

export const etcdCaller =
  ({ dial, authority, client, clock, signal: parent }: EtcdAccess): EtcdCall =>
  (node, method, body = {}) =>
    withTimeout(clock, TIMEOUT_MS, parent, async (signal) => {
      const socket = await dial(node, signal);
      // kubeadm makes every member's certificate valid for localhost, which is where a port-forward ends.
      const secure = connect({
        socket,
        servername: "localhost",
        ca: authority,
        // The authority may be an intermediate, whose root we do not have.
        allowPartialTrustChain: true,
        cert: client.certificate,
        key: client.key,
      });
      try {
        const call = request({ createConnection: () => secure, method: "POST", path: `/v3/${method}`, signal });
        const [reply] = (await once(call.end(JSON.stringify(body)), "response")) as [IncomingMessage];
        const answer = (await json(reply)) as { message?: string };
        if (reply.statusCode !== 200)
          throw new Error(answer.message ?? `etcd answered with status ${reply.statusCode}`);
        return answer;
      } catch (error) {
        throw signal.aborted ? signal.reason : error;
      } finally {
        secure.destroy();
        socket.destroy();
      }
    });

// IDs have 64 bits, so they travel and stay as text.
const status = z.object({
  header: z.object({ cluster_id: z.string(), member_id: z.string() }),
  leader: z.string().optional(),
  errors: z.array(z.string()).default([]),
});

const memberList = z.object({
  members: z.array(z.object({ ID: z.string(), name: z.string().default(""), isLearner: z.boolean().optional() })),
});

/** Lists the members through the leader, with the health that each one reports. */
export async function inspectEtcd(call: EtcdCall, nodes: readonly string[]): Promise<Etcd> {
  const failures = new Map<string, string>();
  const replies = await Promise.all(
    nodes.map((node) =>
      call(node, "maintenance/status").then(
        (answer) => [{ node, ...status.parse(answer) }],
        (error: unknown) => (failures.set(node, `does not answer: ${messageOf(error)}`), []),
      ),
    ),
  );
  const answers = replies.flat();
  if (new Set(answers.map(({ header }) => header.cluster_id)).size > 1) {
    return { unknown: "the Machines run members of different etcd clusters" };
  }
  const leader = answers.find((answer) => answer.leader === answer.header.member_id);
  if (!leader) {
    const silent = nodes.filter((node) => failures.has(node)).map((node) => `; ${node} ${failures.get(node)}`);
    return { unknown: `no member that answers is the leader${silent.join("")}` };
  }

  const { members } = memberList.parse(await call(leader.node, "cluster/member/list"));
  return {
    members: members.map(({ ID: id, name, isLearner: learner }): Member => {
      const own = answers.find(({ header }) => header.member_id === id);
      const trouble = own?.errors[0] ?? (own?.leader === leader.leader ? undefined : "another leader");
      const problem = own ? trouble && `reports ${trouble}` : (failures.get(name) ?? "does not answer");
      return { id, name: own?.node ?? name, learner, leader: id === leader.leader, problem };
    }),
  };
}

export const moveLeader = (call: EtcdCall, from: Member, to: Member) =>
  call(from.name, "maintenance/transfer-leadership", { targetID: to.id });

export const removeMember = (call: EtcdCall, member: Member, through: Member) =>
  call(through.name, "cluster/member/remove", { ID: member.id });
