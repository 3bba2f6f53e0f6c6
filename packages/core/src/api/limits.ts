// How much input Ironherd takes. Each is far above real use, and is stated in docs/reliability.md.

export const MIB = 2 ** 20;

export const Limit = {
  fileBytes: 32 * MIB,
  /** Keys, values, punctuation and white space. The parser keeps some hundred bytes for each. */
  tokens: 4_000_000,
  /** For text that may be a tenant's, since parsing blocks the manager. A MiB of real manifests has under half. */
  tenantTokens: 300_000,
  /** The deepest CRDs in use have about 40 levels. */
  nesting: 100,
  aliasUses: 1_000,
  objectsPerApply: 10_000,
  replyBytes: 64 * MIB,
} as const;

/** Reads a whole stream. Stops and returns undefined once it exceeds `most` bytes. */
export async function readAtMost(stream: AsyncIterable<Buffer | string>, most: number): Promise<Buffer | undefined> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of stream) {
    chunks.push(typeof chunk === "string" ? Buffer.from(chunk) : chunk);
    if ((size += chunks.at(-1)!.length) > most) return undefined;
  }
  return Buffer.concat(chunks);
}
