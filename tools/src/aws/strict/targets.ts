import type { Exchange } from "./exchange.ts";
import { Refusal, type Reply } from "./query.ts";

const firstMatch = (pattern: RegExp, { body }: Reply) => pattern.exec(body.toString())?.[1];

/** An IPv6 target group takes only instances with a primary IPv6 address, which moto does not record. */
export class Targets {
  readonly #ipv4Only = new Set<string | undefined>();

  note({ action, params }: Exchange, reply: Reply): void {
    if (action === "RunInstances" && params.get("NetworkInterface.1.PrimaryIpv6") !== "true")
      this.#ipv4Only.add(firstMatch(/<instanceId>(.+?)</, reply));
  }

  async check({ action, params, ask }: Exchange): Promise<void> {
    const lacking = action === "RegisterTargets" && [...params.values()].find((id) => this.#ipv4Only.has(id));
    if (!lacking) return;
    const group = { "TargetGroupArns.member.1": params.get("TargetGroupArn") ?? "" };
    const reply = await ask(new URLSearchParams({ Action: "DescribeTargetGroups", Version: "2015-12-01", ...group }));
    if (firstMatch(/<IpAddressType>(.+?)</, reply) === "ipv6")
      throw new Refusal("InvalidTarget", `${lacking} has no primary IPv6 address`);
  }
}
