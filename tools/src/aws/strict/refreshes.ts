// Auto Scaling's instance refresh, which moto lacks. It replaces one instance each time that it is described.

import { randomUUID } from "node:crypto";
import type { Exchange } from "./exchange.ts";
import { type Ask, Refusal, type Reply } from "./query.ts";
import { escapeXml, parseXml, select, textAt } from "./xml.ts";

export interface Refresh {
  id: string;
  status: "InProgress" | "Cancelling" | "Cancelled" | "Failed" | "Successful";
  reason?: string;
  /** The instances that the group had when it began, and those of them that are still to be replaced. */
  total: number;
  left: string[];
}

const query = (Action: string, params: Record<string, string>) =>
  new URLSearchParams({ Action, Version: "2011-01-01", ...params });

function replyTo(action: string, content: string): Reply {
  const body = `<${action}Response><${action}Result>${content}</${action}Result></${action}Response>`;
  return { status: 200, headers: { "content-type": "text/xml" }, body: Buffer.from(body) };
}

const memberOf = ({ id, status, reason, total, left }: Refresh) =>
  `<member><InstanceRefreshId>${id}</InstanceRefreshId><Status>${status}</Status>` +
  (reason ? `<StatusReason>${escapeXml(reason)}</StatusReason>` : "") +
  `<PercentageComplete>${Math.floor(100 - (100 * left.length) / Math.max(total, 1))}</PercentageComplete></member>`;

async function instancesIn(group: string, ask: Ask): Promise<string[]> {
  const { body } = await ask(query("DescribeAutoScalingGroups", { "AutoScalingGroupNames.member.1": group }));
  const [found] = select(parseXml(body), "DescribeAutoScalingGroupsResult/AutoScalingGroups/member");
  if (!found) throw new Refusal("ValidationError", `AutoScalingGroup name not found - ${group}`);
  return select(found, "Instances/member").map((instance) => textAt(instance, "InstanceId"));
}

export class Refreshes {
  /** By group, the newest first. */
  readonly all = new Map<string, Refresh[]>();
  /** No refresh replaces an instance while this is set. */
  stalled = false;

  /** Undefined for a request that is not about a refresh. */
  async serve({ action, params, ask }: Exchange): Promise<Reply | undefined> {
    if (!/^(Start|Cancel|Describe)InstanceRefresh/.test(action)) return undefined;
    const group = params.get("AutoScalingGroupName") ?? "";
    const [instances, earlier] = [await instancesIn(group, ask), this.all.get(group) ?? []];
    const active = earlier.find(({ status }) => status === "InProgress" || status === "Cancelling");

    if (action === "StartInstanceRefresh") {
      if (active) throw new Refusal("InstanceRefreshInProgress", "An Instance Refresh is already in progress");
      const id = randomUUID();
      this.all.set(group, [{ id, status: "InProgress", total: instances.length, left: instances }, ...earlier]);
      return replyTo(action, `<InstanceRefreshId>${id}</InstanceRefreshId>`);
    }
    if (action === "CancelInstanceRefresh") {
      if (!active)
        throw new Refusal("ActiveInstanceRefreshNotFound", "No in progress or pending Instance Refresh found");
      active.status = "Cancelling";
      return replyTo(action, `<InstanceRefreshId>${active.id}</InstanceRefreshId>`);
    }
    if (active) await this.#advance(active, instances, ask);
    const page = earlier.slice(0, Number(params.get("MaxRecords") ?? 50));
    const more = page.length < earlier.length ? "<NextToken>more</NextToken>" : "";
    return replyTo(action, `<InstanceRefreshes>${page.map(memberOf).join("")}</InstanceRefreshes>${more}`);
  }

  async #advance(refresh: Refresh, instances: readonly string[], ask: Ask): Promise<void> {
    if (refresh.status === "Cancelling") return void (refresh.status = "Cancelled");
    if (this.stalled) return;
    const [InstanceId, ...left] = refresh.left.filter((id) => instances.includes(id));
    if (InstanceId)
      await ask(query("TerminateInstanceInAutoScalingGroup", { InstanceId, ShouldDecrementDesiredCapacity: "false" }));
    Object.assign(refresh, { left, status: left.length > 0 ? "InProgress" : "Successful" });
  }
}
