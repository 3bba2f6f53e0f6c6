// The commands in the manual. A block marked `sh` is run as it stands, and any other is checked against the grammar.

import { execFile } from "node:child_process";
import { existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { repositoryFolder } from "@ironherd/tools";
import { expect, test } from "vitest";
import { cliGrammar } from "../../src/derived/grammar.ts";
import { CLI, newUser } from "../support/user.ts";

const inFolder = (folder, name = undefined) =>
  readdirSync(join(repositoryFolder, folder)).map((entry) => join(folder, entry, name ?? ""));
const PAGES = ["README.md", "SECURITY.md", ...inFolder("docs"), ...inFolder("packages", "README.md")].filter(
  (page) => page.endsWith(".md") && existsSync(join(repositoryFolder, page)),
);
const textOf = (page) => readFileSync(join(repositoryFolder, page), "utf8");
const blocksOf = (page) =>
  [...textOf(page).matchAll(/^```(\w*)\n([^]*?)^```/gm)].map(([, language, text]) => ({ language, text }));

/** Those that call npm are the tests' own entry points, and are checked by name below. */
const scriptOf = (page) =>
  blocksOf(page)
    .filter(({ language, text }) => language === "sh" && !/^npm /m.test(text))
    // Outside the workspace, npx would look for the name in a registry.
    .map(({ text }) => text.replaceAll("npx ironherd", "ironherd"))
    .join("");

test.for(PAGES.filter(scriptOf))("the commands of %s run, one after the other", async (page) => {
  const user = newUser();
  mkdirSync(join(user.home, "bin"));
  symlinkSync(CLI, join(user.home, "bin/ironherd"));
  symlinkSync(join(repositoryFolder, "examples"), join(user.home, "examples"));
  const env = { ...user.environment, PATH: `${join(user.home, "bin")}:${process.env.PATH}` };
  await expect(
    promisify(execFile)("bash", ["-euo", "pipefail", "-c", scriptOf(page)], { cwd: user.home, env }),
  ).resolves.toBeDefined();
});

function commandsIn(text) {
  const lines = text
    .replaceAll("\\\n", " ")
    .split("\n")
    .flatMap((line) => line.replace(/ #.*/, "").split(/ \|(?: |$)| && /));
  return lines.flatMap((line) => /^\s*(?:\w+=\S+ )*(?:npx )?ironherd (.*?)(?: >.*)?$/.exec(line)?.[1].trim() ?? []);
}

async function parseOnly(line) {
  const program = await cliGrammar();
  const disarm = (command) => {
    command.exitOverride().configureOutput({ writeErr() {}, writeOut() {} });
    if (command.commands.length === 0) command.action(() => {});
    for (const inner of command.commands) disarm(inner);
  };
  disarm(program);
  await program.parseAsync(line.match(/'[^']*'|\S+/g), { from: "user" });
}

test("every command in the manual and in the help has a grammar that the CLI accepts", async () => {
  const help = [];
  const collect = (command) => {
    command.configureOutput({ writeOut: (text) => help.push(text) }).outputHelp();
    for (const inner of command.commands) collect(inner);
  };
  collect(await cliGrammar());
  const examples = help.filter((text) => text.includes("Examples:"));
  const commands = [...PAGES.flatMap(blocksOf).map(({ text }) => text), ...examples].flatMap(commandsIn);
  expect(commands.length).toBeGreaterThan(40);
  const refusals = await Promise.all(
    commands.map((line) =>
      parseOnly(line).then(
        () => [],
        ({ message }) => [`${line}: ${message}`],
      ),
    ),
  );
  expect(refusals.flat()).toEqual([]);
  await expect(parseOnly("up --nonsense -f x")).rejects.toThrow("unknown option");
});

test("every npm script and every link in the manual exists", () => {
  const scriptsOf = (page) =>
    JSON.parse(textOf(page === "docs/tutorial.md" ? "examples/provider/package.json" : "package.json")).scripts;
  const anchorsOf = (path) =>
    [...textOf(path).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
      title
        .toLowerCase()
        .replaceAll(/[^\w -]/g, "")
        .replaceAll(" ", "-"),
    );
  const broken = PAGES.flatMap((page) =>
    [
      ...[...textOf(page).matchAll(/npm run ([\w:]+)/g)].filter(([, name]) => !(name in scriptsOf(page))),
      ...[...textOf(page).matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g)].filter(([, file, anchor]) => {
        const path = file ? join(dirname(page), file) : page;
        return !existsSync(join(repositoryFolder, path)) || (anchor && !anchorsOf(path).includes(anchor));
      }),
    ].map(([found]) => `${page}: ${found}`),
  );
  expect(broken).toEqual([]);
});
