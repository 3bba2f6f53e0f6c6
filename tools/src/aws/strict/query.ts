import { randomUUID } from "node:crypto";
import { escapeXml } from "./xml.ts";

export interface Reply {
  status: number;
  headers: Record<string, string>;
  body: Buffer;
}

/** Sends a query to moto with the client's own credentials, and so to the client's account and region. */
export type Ask = (params: URLSearchParams) => Promise<Reply>;

/** Thrown to answer the client with an AWS error. */
export class Refusal extends Error {
  readonly code: string;
  readonly status: number;

  constructor(code: string, message: string, status = 400) {
    super(message);
    this.code = code;
    this.status = status;
  }

  /** EC2 wraps its errors differently from the other query services. */
  replyFrom(service: string): Reply {
    const error = `<Error><Code>${escapeXml(this.code)}</Code><Message>${escapeXml(this.message)}</Message></Error>`;
    const document =
      service === "ec2"
        ? `<Response><Errors>${error}</Errors><RequestID>${randomUUID()}</RequestID></Response>`
        : `<ErrorResponse>${error}<RequestId>${randomUUID()}</RequestId></ErrorResponse>`;
    return { status: this.status, headers: { "content-type": "text/xml" }, body: Buffer.from(document) };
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
