import { closeSync, mkdirSync, openSync, statSync } from "node:fs";
import { dirname } from "node:path";
import Sqlite from "libsql";
import { codeOf } from "../../api/errors.ts";

export type Connection = Sqlite.Database;

export const IN_MEMORY = ":memory:";

/** Creates the file, unless it exists, so that only its owner can read it. */
export function createPrivately(file: string): void {
  mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
  try {
    // Only ever a new file: closing a descriptor drops every lock that this process holds on it.
    closeSync(openSync(file, "wx", 0o600));
  } catch (error) {
    if (codeOf(error) !== "EEXIST") throw error;
  }
}

/** Opens a database that only its owner can read. SQLite gives its side files the same mode. */
export function connect(file: string): Connection {
  if (file !== IN_MEMORY) createPrivately(file);
  return new Sqlite(file);
}

export const isBusy = (error: unknown) => codeOf(error)?.startsWith("SQLITE_BUSY") ?? false;

/** Identifies the file at a path. No other file gets the same ID while this one is open. */
export function fileIdOf(file: string): string | undefined {
  const found = statSync(file, { bigint: true, throwIfNoEntry: false });
  return found && `${found.dev}/${found.ino}`;
}
