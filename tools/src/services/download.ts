import { createHash } from "node:crypto";
import { writeFile } from "node:fs/promises";
import { posix } from "node:path";
import { messageOf } from "../message-of.ts";

const TIMEOUT_MS = 10 * 60_000;

export interface Download {
  url: string;
  /** Holds either a bare SHA-256 digest or `sha256sum` lines, one of which names the file. */
  checksumUrl: string;
  destination: string;
  mode?: number;
}

/** Nothing is written unless it matches the published checksum. */
export async function downloadVerified({ url, checksumUrl, destination, mode }: Download): Promise<void> {
  const fileName = posix.basename(new URL(url).pathname);
  const expected = digestFor(fileName, (await get(checksumUrl)).toString());
  if (!expected) throw new Error(`${checksumUrl} has no checksum for ${fileName}`);

  const content = await get(url);
  const actual = createHash("sha256").update(content).digest("hex");
  if (actual !== expected) throw new Error(`Checksum mismatch for ${url}: expected ${expected}, got ${actual}`);
  await writeFile(destination, content, { mode });
}

function digestFor(fileName: string, checksums: string): string | undefined {
  const lines = checksums.matchAll(/^(?<digest>[0-9a-f]{64})(?: [ *](?<file>.+))?$/gm);
  return [...lines].find((line) => (line.groups?.file ?? fileName) === fileName)?.groups?.digest;
}

async function get(url: string): Promise<Buffer> {
  try {
    const response = await fetch(url, { signal: AbortSignal.timeout(TIMEOUT_MS) });
    if (!response.ok) throw new Error(`HTTP ${response.status}`);
    return Buffer.from(await response.arrayBuffer());
  } catch (error) {
    // fetch says only "fetch failed" and keeps the reason in its cause.
    const reason = error instanceof Error ? (error.cause ?? error) : error;
    throw new Error(`Could not download ${url}: ${messageOf(reason)}`, { cause: error });
  }
}
