import { randomUUID } from "node:crypto";
import { escapeXml } from "./xml.ts";

export interface Reply {
  status: number;
  headers: Record<string, string>;
  body: Buffer;
}

/**
 * Sends a query to moto with the client's own credentials, and so to the client's account and region. It goes to the
 * client's service, unless another is named.
 */
export type Ask = (params: URLSearchParams, service?: string) => Promise<Reply>;

/** Thrown to answer the client with an AWS error. */
export class Refusal extends Error {
  readonly code: string;
  readonly status: number;

  constructor(code: string, message: string, status = 400) {
    super(message);
    this.code = code;
    this.status = status;
  }

  /** Each of AWS's protocols wraps its errors differently. */
  replyFrom(service: string): Reply {
    if (service === "secretsmanager" || service === "ssm") {
      const body = Buffer.from(JSON.stringify({ __type: this.code, message: this.message }));
      return { status: this.status, headers: { "content-type": "application/x-amz-json-1.1" }, body };
    }
    const error = `<Error><Code>${escapeXml(this.code)}</Code><Message>${escapeXml(this.message)}</Message></Error>`;
    const document =
      service === "ec2"
        ? `<Response><Errors>${error}</Errors><RequestID>${randomUUID()}</RequestID></Response>`
        : `<ErrorResponse>${error}<RequestId>${randomUUID()}</RequestId></ErrorResponse>`;
    return {
      status: this.status,
      headers: { "content-type": "text/xml" },
      body: Buffer.from(service === "s3" ? error : document),
    };
  }
}

export function ec2Query(action: string, params: Record<string, string>): URLSearchParams {
  return new URLSearchParams({ Action: action, Version: "2016-11-15", ...params });
}

/** The members of a list, which travel as `<name>.1`, `<name>.2` and so on. */
export function listParam(params: URLSearchParams, name: string): string[] {
  return [...params].filter(([key]) => key.replace(/\.\d+$/, "") === name).map(([, value]) => value);
}

export interface Filter {
  name: string;
  values: string[];
}

export function filtersOf(params: URLSearchParams): Filter[] {
  return [...params]
    .filter(([key]) => /^Filter\.\d+\.Name$/.test(key))
    .map(([key, name]) => ({ name, values: listParam(params, key.replace(/Name$/, "Value")) }));
}

export function withFilters(params: URLSearchParams, filters: Filter[]): URLSearchParams {
  const result = new URLSearchParams([...params].filter(([key]) => !key.startsWith("Filter.")));
  filters.forEach(({ name, values }, position) => {
    result.set(`Filter.${position + 1}.Name`, name);
    values.forEach((value, index) => result.set(`Filter.${position + 1}.Value.${index + 1}`, value));
  });
  return result;
}

/** Equal for equal parameters, in whatever order they came. */
export function canonical(params: URLSearchParams): string {
  const sorted = new URLSearchParams(params);
  sorted.sort();
  return sorted.toString();
}
