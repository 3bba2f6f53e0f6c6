// The documented limits on names, tags and sizes that moto does not have.

import type { Exchange } from "./exchange.ts";
import { listParam, Refusal } from "./query.ts";

const MAX_SECRET_BYTES = 65_536;
const MAX_PARAMETER_LENGTH = 4_096;
const MAX_TAG_VALUE_LENGTH = 256;
const MAX_TAG_LOOKUPS = 20;
const BALANCER_NAME = /^(?!internal-)[a-z0-9]([-a-z0-9]{0,30}[a-z0-9])?$/i;

export function checkServiceLimits({ service, action, params, body }: Exchange): void {
  const refuse = (code: string, message: string) => {
    throw new Refusal(code, message);
  };
  if (action === "CreateLoadBalancer" || action === "CreateTargetGroup") {
    const name = params.get("Name") ?? params.get("LoadBalancerName") ?? "";
    if (!BALANCER_NAME.test(name)) refuse("ValidationError", `'${name}' is not at most 32 letters, digits and hyphens`);
  }
  if (action === "DescribeTags") {
    const asked = ["ResourceArns.member", "LoadBalancerNames.member"].flatMap((name) => listParam(params, name));
    if (asked.length > MAX_TAG_LOOKUPS)
      refuse("ValidationError", `At most ${MAX_TAG_LOOKUPS} can be described at once`);
  }
  if (action === "CreateSecurityGroup" && params.get("GroupName")?.startsWith("sg-"))
    refuse("InvalidParameterValue", "Group names may not be in the format sg-*");
  if ([...params].some(([key, value]) => /Tags?\..*Value$/.test(key) && value.length > MAX_TAG_VALUE_LENGTH))
    refuse("InvalidParameterValue", `A tag's value has at most ${MAX_TAG_VALUE_LENGTH} characters`);

  if (service !== "secretsmanager" && service !== "ssm") return;
  const { SecretBinary = "", Value = "" } = JSON.parse(body.toString()) as Record<string, string | undefined>;
  if (Buffer.from(SecretBinary, "base64").length > MAX_SECRET_BYTES)
    refuse("ValidationException", `A secret has at most ${MAX_SECRET_BYTES} bytes`);
  if (Value.length > MAX_PARAMETER_LENGTH)
    refuse("ValidationException", `A standard parameter has at most ${MAX_PARAMETER_LENGTH} characters`);
}
