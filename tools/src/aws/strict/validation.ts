import { ec2Query, filtersOf, Refusal, type Ask } from "./query.ts";
import { parseXml, select } from "./xml.ts";

const MAX_FILTER_VALUES = 200;
const MAX_USER_DATA_BYTES = 16_384;
const MAX_CLIENT_TOKEN_LENGTH = 64;

/** What a launch may name, how to look it up, and what AWS says when it does not exist. */
const REFERENCES = [
  {
    param: "ImageId",
    action: "DescribeImages",
    found: "imagesSet/item",
    refusal: (id: string) => new Refusal("InvalidAMIID.NotFound", `The image id '[${id}]' does not exist`),
  },
  {
    param: "InstanceType",
    action: "DescribeInstanceTypes",
    found: "instanceTypeSet/item",
    refusal: (type: string) => new Refusal("InvalidParameterValue", `Invalid value '${type}' for InstanceType.`),
  },
  {
    param: "KeyName",
    action: "DescribeKeyPairs",
    found: "keySet/item",
    refusal: (name: string) => new Refusal("InvalidKeyPair.NotFound", `The key pair '${name}' does not exist`),
  },
];

export function checkLimits(params: URLSearchParams): void {
  if (filtersOf(params).flatMap(({ values }) => values).length > MAX_FILTER_VALUES) {
    const message = `The maximum number of filter values specified on a single call is ${MAX_FILTER_VALUES}`;
    throw new Refusal("FilterLimitExceeded", message);
  }
  if (Buffer.from(params.get("UserData") ?? "", "base64").length > MAX_USER_DATA_BYTES) {
    throw new Refusal("InvalidParameterValue", `User data is limited to ${MAX_USER_DATA_BYTES} bytes`);
  }
  const token = params.get("ClientToken") ?? "";
  if (token.length > MAX_CLIENT_TOKEN_LENGTH || /\P{ASCII}/u.test(token)) {
    const message = `A client token has at most ${MAX_CLIENT_TOKEN_LENGTH} characters, all ASCII`;
    throw new Refusal("InvalidParameterValue", message);
  }
}

export async function checkLaunchReferences(params: URLSearchParams, ask: Ask): Promise<void> {
  for (const { param, action, found, refusal } of REFERENCES) {
    const value = params.get(param);
    if (value === null) continue;
    const { status, body } = await ask(ec2Query(action, { [`${param}.1`]: value }));
    if (status >= 500) throw new Error(`moto answered ${action} with HTTP ${status}`);
    if (select(parseXml(body), found).length === 0) throw refusal(value);
  }
}
