// Backups are written to memory, since a real disk answers in its own time and no seed could replay that.

import { basename, dirname, join } from "node:path";

/** Replacements for what a backup and a restore use of `node:fs/promises` and `node:fs`. */
export function memoryDisk() {
  const files = new Map<string, string>();
  const within = (folder: string) => [...files.keys()].filter((path) => dirname(path) === folder);
  const promises = {
    mkdir: async () => {},
    readdir: async (folder: string) => within(folder).map((path) => basename(path)),
    stat: async (path: string) => ({ isDirectory: () => !files.has(path) }),
    rm: async (path: string) => [path, ...within(path)].forEach((one) => files.delete(one)),
    async rename(from: string, to: string) {
      for (const path of within(from)) {
        files.set(join(to, basename(path)), files.get(path)!);
        files.delete(path);
      }
    },
    open: async (path: string) => ({
      writeFile: async (text: string) => void files.set(path, text),
      sync: async () => {},
      close: async () => {},
    }),
  };
  async function* createReadStream(path: string) {
    yield Buffer.from(files.get(path)!);
  }
  return { promises, streams: { createReadStream } };
}
