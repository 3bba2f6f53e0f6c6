import type { Exchange } from "./exchange.ts";
import { Refusal } from "./query.ts";

const MAX_VERSIONS = 100;

/** Secrets Manager keeps every version of the last 24 hours, and counts them against a quota. */
export class SecretVersions {
  readonly #versions = new Map<string, Set<string>>();

  check({ action, body }: Exchange): void {
    if (action !== "PutSecretValue") return;
    const { SecretId = "", ClientRequestToken = "" } = JSON.parse(body.toString()) as Record<string, string>;
    const versions = new Set(this.#versions.get(SecretId)).add(ClientRequestToken);
    if (versions.size >= MAX_VERSIONS) throw new Refusal("LimitExceededException", `${SecretId} has too many versions`);
    this.#versions.set(SecretId, versions);
  }
}
