// An open transaction on an empty database is a portable file lock, which the kernel frees when the process dies. It
// locks the file and not its path, so if the file is removed or replaced, another process can take the lock too.

import type { Lock } from "../store.ts";
import { connect, createPrivately, fileIdOf, isBusy } from "./sqlite.ts";

export function tryLockFile(file: string): Required<Lock> | undefined {
  createPrivately(file);
  const id = fileIdOf(file);
  const connection = connect(file);
  try {
    connection.exec("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE");
  } catch (error) {
    connection.close();
    if (isBusy(error)) return undefined;
    throw error;
  }
  const ended = new AbortController();
  return {
    lost: ended.signal,
    check() {
      try {
        if (id === undefined || fileIdOf(file) !== id) throw new Error(`${file} was removed or replaced`);
      } catch (error) {
        ended.abort(error);
      }
    },
    release() {
      ended.abort(new Error("the lock was released"));
      connection.exec("ROLLBACK");
      connection.close();
    },
  };
}
