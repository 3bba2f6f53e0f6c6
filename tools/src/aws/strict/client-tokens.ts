import { type Ask, canonical, Refusal, type Reply } from "./query.ts";

/** Client tokens for the parts of a network that take one. Calls must not overlap. */
export class ClientTokens {
  readonly #replies = new Map<string, { parameters: string; reply: Reply }>();

  async run(params: URLSearchParams, region: string, ask: Ask): Promise<Reply> {
    if (!params.get("ClientToken")) return ask(params);
    const key = [region, params.get("Action"), params.get("ClientToken")].join(" ");
    const earlier = this.#replies.get(key);
    if (earlier?.parameters === canonical(params)) return earlier.reply;
    if (earlier) throw new Refusal("IdempotentParameterMismatch", "This client token was used with other parameters");
    const reply = await ask(params);
    if (reply.status === 200) this.#replies.set(key, { parameters: canonical(params), reply });
    return reply;
  }
}
