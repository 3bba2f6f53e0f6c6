// What the checks read from the account itself.

import type { Bench } from "./bench.ts";

export const instancesOf = async ({ account }: Bench) => (await account.instances()).toSorted();
export const everythingOf = async (bench: Bench) => [
  ...(await instancesOf(bench)),
  ...((await bench.account.resources?.()) ?? []).toSorted(),
];

/** Counts instances from the start of the check, because the account need not be empty. */
export async function counter(bench: Bench) {
  const { length: before } = await instancesOf(bench);
  return async () => (await instancesOf(bench)).length - before;
}
