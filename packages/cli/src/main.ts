import { setFlagsFromString } from "node:v8";
import { CommanderError } from "commander";
import { createProgram } from "./program.ts";

// `ironherd get machines | head` closes the pipe early, which is no failure.
process.stdout.on("error", (error: NodeJS.ErrnoException) => {
  if (error.code !== "EPIPE") throw error;
});

// The HTTP parser is WebAssembly. Optimising it takes 30 MiB, and gains nothing that can be measured.
setFlagsFromString("--no-wasm-tier-up --no-wasm-dynamic-tiering");
// Left alone, the heap grows to four times what is live before it is collected.
setFlagsFromString("--heap-growing-percent=40");

try {
  await createProgram().parseAsync();
} catch (error) {
  if (error instanceof CommanderError) process.exitCode = error.exitCode === 0 ? 0 : 2;
  else {
    const { isInputError, messageOf } = await import("@ironherd/core/provider");
    process.stderr.write(`${messageOf(error).replaceAll(/^(?=\S)/gm, "error: ")}\n`);
    process.exitCode = isInputError(error) ? 2 : 1;
  }
}
