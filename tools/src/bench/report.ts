// The table and the chart of docs/performance.md.

import { readFile, writeFile } from "node:fs/promises";
import { availableParallelism, cpus, totalmem } from "node:os";
import { join } from "node:path";
import { repositoryFolder } from "../folders.ts";
import type { Figure } from "./figures.ts";

export function tableOf(figures: readonly Figure[]): string {
  const rows = figures.map(({ work, measured, target, go = "", share }) => [
    work,
    share > 1 ? `**${measured}, a miss**` : measured,
    target,
    go,
  ]);
  return [["Work", "Ironherd", "Target: at most", "Go"], ["---", "---", "---", "---"], ...rows]
    .map((row) => `| ${row.join(" | ")} |`)
    .join("\n");
}

const [LABELS, TARGET, ROW] = [440, 200, 22];

function chartOf(figures: readonly Figure[]): string {
  const bars = figures.map(({ work, measured, share }, index) => {
    const [y, width] = [40 + index * ROW, Math.max(1, Math.round(Math.min(share, 1.4) * TARGET))];
    return [
      `<text x="${LABELS - 8}" y="${y + 12}" text-anchor="end">${work.replaceAll("`", "")}</text>`,
      `<rect x="${LABELS}" y="${y}" width="${width}" height="16" fill="${share > 1 ? "#c8553d" : "#3b7ea1"}"/>`,
      `<text x="${LABELS + Math.max(width, TARGET) + 8}" y="${y + 12}">${measured}</text>`,
    ].join("");
  });
  const height = 50 + figures.length * ROW;
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 800 ${height}" font-family="sans-serif" font-size="12" fill="#222">`,
    `<title>Each measurement as a share of its target</title><rect width="800" height="${height}" fill="#fff"/>`,
    ...bars,
    `<path d="M${LABELS + TARGET} 30V${height - 8}" stroke="#222" stroke-dasharray="4"/>`,
    `<text x="${LABELS + TARGET}" y="22" text-anchor="middle">target</text></svg>\n`,
  ].join("\n");
}

export async function writeReport(figures: readonly Figure[]): Promise<void> {
  const page = join(repositoryFolder, "docs/performance.md");
  const hardware = `${availableParallelism()} cores of ${cpus()[0]?.model.trim()}, ${Math.round(totalmem() / 2 ** 30)} GiB, Node ${process.versions.node}`;
  const section = `<!-- measured -->\n\nOne run of each benchmark on ${hardware}, with every server on the same machine.\n\n${tableOf(figures)}\n\n<!-- end -->`;
  await writeFile(
    page,
    (await readFile(page, "utf8")).replace(/<!-- measured -->[^]*<!-- end -->/, () => section),
  );
  await writeFile(join(repositoryFolder, "docs/performance.svg"), chartOf(figures));
}
