import { canonical, ec2Query, Refusal, type Ask, type Reply } from "./query.ts";
import { checkLaunchReferences } from "./validation.ts";
import type { Visibility } from "./visibility.ts";
import { parseXml, select, serializeXml, textAt } from "./xml.ts";

export type TerminatedReplay = "instance" | "error";

/** RunInstances with client tokens. Calls must not overlap. */
export class Launches {
  readonly #byToken = new Map<string, { parameters: string; reply?: Reply }>();
  /** By instance type: how many more can be launched. */
  readonly #capacity = new Map<string | null, number>();
  readonly #visibility: Visibility;
  readonly #terminatedReplay: TerminatedReplay;

  constructor(visibility: Visibility, terminatedReplay: TerminatedReplay) {
    this.#visibility = visibility;
    this.#terminatedReplay = terminatedReplay;
  }

  exhaust(instanceType: string, left: number): () => void {
    this.#capacity.set(instanceType, left);
    return () => void this.#capacity.delete(instanceType);
  }

  async run(params: URLSearchParams, region: string, ask: Ask): Promise<Reply> {
    const token = params.get("ClientToken");
    if (!token) return this.#launch(params, ask);

    // A token holds within the zone that the request names, or within the region if it names none.
    const key = `${(await zoneOf(params, ask)) || region} ${token}`;
    const parameters = canonical(params);
    const earlier = this.#byToken.get(key);
    if (earlier && earlier.parameters !== parameters)
      throw new Refusal("IdempotentParameterMismatch", "This client token was used with other parameters");
    if (earlier?.reply) return this.#replay(earlier.reply, ask);
    // A launch that finds no capacity binds its token to its parameters all the same.
    if (this.#granted(params) === 0) this.#byToken.set(key, { parameters });
    const reply = await this.#launch(params, ask);
    if (reply.status === 200) this.#byToken.set(key, { parameters, reply });
    return reply;
  }

  /** EC2 launches as many as it can up to `MaxCount`, or none if that is less than `MinCount`. */
  #granted(params: URLSearchParams): number {
    const possible = Math.min(
      Number(params.get("MaxCount")),
      this.#capacity.get(params.get("InstanceType")) ?? Infinity,
    );
    return possible < Number(params.get("MinCount")) ? 0 : possible;
  }

  async #launch(params: URLSearchParams, ask: Ask): Promise<Reply> {
    const [type, count] = [params.get("InstanceType"), this.#granted(params)];
    if (count === 0) throw new Refusal("InsufficientInstanceCapacity", "The zone has no capacity for this type", 500);
    await checkLaunchReferences(params, ask);
    // moto launches `MinCount`.
    const reply = await ask(new URLSearchParams({ ...Object.fromEntries(params), MinCount: String(count) }));
    if (reply.status !== 200) return reply;
    if (this.#capacity.has(type)) this.#capacity.set(type, this.#capacity.get(type)! - count);
    for (const instance of select(parseXml(reply.body), "instancesSet/item")) {
      this.#visibility.noteLaunch(textAt(instance, "instanceId"));
    }
    return reply;
  }

  /** The first reply again, with each instance's state brought up to date. */
  async #replay(reply: Reply, ask: Ask): Promise<Reply> {
    const reservation = parseXml(reply.body);
    for (const instance of select(reservation, "instancesSet/item")) {
      const described = await ask(ec2Query("DescribeInstances", { "InstanceId.1": textAt(instance, "instanceId") }));
      const [now] = select(parseXml(described.body), "reservationSet/item/instancesSet/item/instanceState");
      const [then] = select(instance, "instanceState");
      if (!now || !then) throw new Error("moto no longer knows the instance of this client token");
      if (textAt(now, "name") === "terminated" && this.#terminatedReplay === "error") {
        throw new Refusal("IdempotentInstanceTerminated", "The instance of this client token is terminated");
      }
      instance.replaceChild(now, then);
    }
    return { ...reply, body: serializeXml(reservation) };
  }
}

async function zoneOf(params: URLSearchParams, ask: Ask): Promise<string | null> {
  const subnetId = params.get("SubnetId") ?? params.get("NetworkInterface.1.SubnetId");
  if (subnetId === null) return params.get("Placement.AvailabilityZone");
  const { body } = await ask(ec2Query("DescribeSubnets", { "SubnetId.1": subnetId }));
  return textAt(parseXml(body), "subnetSet/item/availabilityZone");
}
