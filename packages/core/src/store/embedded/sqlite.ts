import { closeSync, mkdirSync, openSync } from "node:fs";
import { dirname } from "node:path";
import Sqlite from "libsql";
import { codeOf } from "../../api/errors.ts";
import type { Lock } from "../store.ts";

export type Connection = Sqlite.Database;

export const IN_MEMORY = ":memory:";

/** Opens a database that only its owner can read. SQLite gives its side files the same mode. */
export function connect(file: string): Connection {
  if (file !== IN_MEMORY) {
    mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
    try {
      // Only ever a new file: closing a descriptor drops every lock that this process holds on it.
      closeSync(openSync(file, "wx", 0o600));
    } catch (error) {
      if (codeOf(error) !== "EEXIST") throw error;
    }
  }
  return new Sqlite(file);
}

export const isBusy = (error: unknown) => codeOf(error)?.startsWith("SQLITE_BUSY") ?? false;

/** An open transaction on an empty database is a portable file lock, which the kernel frees when we die. */
export function tryLockFile(file: string): Lock | undefined {
  const connection = connect(file);
  try {
    connection.exec("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE");
  } catch (error) {
    connection.close();
    if (isBusy(error)) return undefined;
    throw error;
  }
  return {
    release() {
      connection.exec("ROLLBACK");
      connection.close();
    },
  };
}
