/** Makes a cloud's or BMC's error text safe for a condition. The text may echo anything that the request held. */
export function redact(text: string, secrets: readonly (string | undefined)[] = [], maxLength = Infinity): string {
  return secrets
    .reduce<string>((rest, secret) => (secret ? rest.replaceAll(secret, "[...]") : rest), text)
    .replace(/(user_data).*/s, "$1")
    .replaceAll(/[\w+/=-]{80,}(:\/\/[^\s"']+)?/g, "[...]")
    .replaceAll(/\b[a-z]{3,8}:\/\/[^\s"']+/gi, "<URL>")
    .replaceAll(/[\s\p{Cc}]+/gu, " ")
    .trim()
    .slice(0, maxLength);
}
