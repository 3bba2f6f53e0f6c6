import { eventually } from "@ironherd/tools";
import { expect, test } from "vitest";

test("eventually polls until there is a value, even a falsy one", async () => {
  const answers = [undefined, false, 0];
  expect(await eventually("a number", async () => answers.shift())).toBe(0);
});

test("eventually names what it waited for, and the last error", async () => {
  const refused = () => Promise.reject(new Error("refused"));
  await expect(eventually("the door", refused, { timeoutMs: 1 })).rejects.toThrow(/the door.*refused/);
});

test("eventually gives up on a check that hangs", async () => {
  await expect(eventually("an answer", () => new Promise(() => {}), { timeoutMs: 1 })).rejects.toThrow(/an answer/);
});
