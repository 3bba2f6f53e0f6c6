import { CommanderError } from "commander";
import { createProgram } from "./program.ts";

// `ironherd get machines | head` closes the pipe early, which is no failure.
process.stdout.on("error", (error: NodeJS.ErrnoException) => {
  if (error.code !== "EPIPE") throw error;
});

try {
  await createProgram().parseAsync();
} catch (error) {
  if (error instanceof CommanderError) process.exitCode = error.exitCode === 0 ? 0 : 2;
  else {
    const { isInputError, messageOf } = await import("@ironherd/core");
    process.stderr.write(`${messageOf(error).replaceAll(/^(?=\S)/gm, "error: ")}\n`);
    process.exitCode = isInputError(error) ? 2 : 1;
  }
}
