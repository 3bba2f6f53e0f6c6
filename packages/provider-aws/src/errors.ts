import { isProviderError, messageOf, ProviderError, type ProviderFailure } from "@ironherd/core";

/** By EC2's and STS's error codes. The first match counts. */
const FAILURES: [RegExp, ProviderFailure][] = [
  // An instance exists under this client token, so this is no refusal: a search will find it.
  [/^IdempotentParameterMismatch$/, "Transient"],
  [/^RequestLimitExceeded$|Throttl/, "Throttled"],
  [/^Insufficient|LimitExceeded$|^MaxSpotInstanceCountExceeded$/, "NoCapacity"],
  [
    /^(Auth|Unauthorized|AccessDenied|Expired|RequestExpired|InvalidClientTokenId|Signature|OptIn|Blocked|PendingVerification)/,
    "Unauthorized",
  ],
];

export const codeOf = (error: unknown) => (error instanceof Error ? error.name : "Error");

/** AWS itself has said no. A 4xx without an error code may come from a proxy, which proves nothing. */
function isRefusal(error: unknown): boolean {
  const { $metadata, Code } = error as { $metadata?: { httpStatusCode?: number }; Code?: string };
  return Code !== undefined && $metadata?.httpStatusCode === 400 && Code !== "RequestTimeout";
}

export function translate(action: string, error: unknown): ProviderError {
  if (isProviderError(error)) return error;
  const code = codeOf(error);
  const reason =
    FAILURES.find(([pattern]) => pattern.test(code))?.[1] ?? (isRefusal(error) ? "InvalidSpec" : "Transient");
  // Long encoded runs differ on every call, and could be our own user data echoed back.
  const message = messageOf(error).replaceAll(/[\w+/=-]{100,}/g, "[...]");
  return new ProviderError(reason, `${action} failed: ${code === "Error" ? "" : `${code}: `}${message}`, {
    cause: error,
  });
}
