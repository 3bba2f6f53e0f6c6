import { ensureServices } from "./ensure.ts";

export async function setup(): Promise<void> {
  const unavailable = await ensureServices({
    onInstall: (service) => console.log(`Installing ${service} into .lab/ for the tests. This happens once.`),
  });
  for (const { service, reason, remedy } of unavailable) {
    console.warn(`\nThe tests that need ${service} cannot run.\n  Why: ${reason}\n  Remedy: ${remedy}\n`);
  }
}
