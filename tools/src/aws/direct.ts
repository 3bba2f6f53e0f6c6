// Calls to moto without an SDK, which would take longer to load than they take. moto routes by the credential's
// scope and checks no signature.

export const REGION = "us-east-1";

const QUERY_APIS = {
  autoscaling: ["autoscaling", "2011-01-01"],
  ec2: ["ec2", "2016-11-15"],
  elb: ["elasticloadbalancing", "2012-06-01"],
  elbv2: ["elasticloadbalancing", "2015-12-01"],
  iam: ["iam", "2010-05-08"],
} as const;

const JSON_TARGETS = { secretsmanager: "secretsmanager", ssm: "AmazonSSM" };

export async function sendToMoto(
  url: string,
  scope: string,
  init: Omit<RequestInit, "headers"> & { headers?: Record<string, string> } = {},
) {
  const authorization = `AWS4-HMAC-SHA256 Credential=testing/20000101/${REGION}/${scope}/aws4_request`;
  const response = await fetch(url, { ...init, headers: { ...init.headers, authorization } });
  const reply = Buffer.from(await response.arrayBuffer());
  if (!response.ok) throw new Error(`moto answered with HTTP ${response.status}: ${reply.toString()}`);
  return reply;
}

/** Resolves with the XML of the reply. */
export function askMoto(
  url: string,
  api: keyof typeof QUERY_APIS,
  Action: string,
  params: Record<string, string> = {},
) {
  const [scope, Version] = QUERY_APIS[api];
  return sendToMoto(url, scope, { method: "POST", body: new URLSearchParams({ Action, Version, ...params }) });
}

export async function askMotoInJson<Reply>(url: string, api: keyof typeof JSON_TARGETS, action: string, input = {}) {
  const headers = { "content-type": "application/x-amz-json-1.1", "x-amz-target": `${JSON_TARGETS[api]}.${action}` };
  return JSON.parse(
    String(await sendToMoto(url, api, { method: "POST", headers, body: JSON.stringify(input) })),
  ) as Reply;
}
