import { isProviderError, messageOf, ProviderError, type ProviderFailure, redact } from "@ironherd/core/provider";

/** By AWS's error codes. The first match counts. */
const FAILURES: [RegExp, ProviderFailure][] = [
  // A resource already exists under this client token, and a later lookup will find it.
  [/^IdempotentParameterMismatch$/, "Transient"],
  [/^(RequestLimitExceeded|SlowDown|TooManyUpdates|TooManyRequests)|Throttl/, "Throttled"],
  [/^Insufficient|LimitExceeded|^TooMany|^MaxSpotInstanceCountExceeded$|^SpotMaxPriceTooLow$/, "NoCapacity"],
  [
    /^(Auth|Unauthorized|AccessDenied|Expired|RequestExpired|Signature|OptIn|Blocked|PendingVerification)/,
    "Unauthorized",
  ],
  [/^(InvalidClientTokenId|InvalidAccessKeyId|UnrecognizedClient)/, "Unauthorized"],
];

interface SdkError {
  $metadata?: { httpStatusCode?: number };
  /** Query and REST services. */
  Code?: string;
  /** JSON services. */
  __type?: string;
}

/** AWS's own code for an error, translated or not. */
export function codeOf(error: unknown): string {
  const original = isProviderError(error) ? error.cause : error;
  return original instanceof Error ? original.name : "Error";
}

/** Whether AWS itself rejected the request. A 4xx without an error code may come from a proxy. */
function isRefusal(error: unknown): boolean {
  const { $metadata, Code, __type } = error as SdkError;
  const coded = Code !== undefined || __type !== undefined || codeOf(error).endsWith("Exception");
  return coded && [400, 404, 409].includes($metadata?.httpStatusCode ?? 0) && !codeOf(error).startsWith("RequestTime");
}

export function translate(action: string, error: unknown, secrets: readonly (string | undefined)[]): ProviderError {
  if (isProviderError(error)) return error;
  const code = codeOf(error);
  const reason =
    FAILURES.find(([pattern]) => pattern.test(code))?.[1] ?? (isRefusal(error) ? "InvalidSpec" : "Transient");
  const message = redact(messageOf(error), secrets);
  return new ProviderError(reason, `${action} failed: ${code === "Error" ? "" : `${code}: `}${message}`, {
    cause: error,
  });
}

export const invalid = (message: string) => new ProviderError("InvalidSpec", message);
export const unauthorized = (message: string) => new ProviderError("Unauthorized", message);

/** By the status, as the reply to a HEAD request has no body to hold a code. */
export const isDenied = (error: unknown) =>
  isProviderError(error) && (error.cause as SdkError | undefined)?.$metadata?.httpStatusCode === 403;

/** For `catch`: undefined where the manager lacks a permission that it can do without. */
export function unlessDenied(error: unknown): undefined {
  if (!isDenied(error)) throw error;
}

export const NOT_FOUND = /NotFound|^NoSuch/;

/** For `catch`: undefined for an error with such a code. */
export const tolerating = (codes: RegExp) => (error: unknown) => {
  if (codes.test(codeOf(error))) return undefined;
  throw error;
};
