// A provider whose instances are files that hold their bootstrap data, for a test to boot as it sees fit.

import { existsSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { defineInfraMachine, defineProvider, defineTemplate } from "@ironherd/core";
import * as z from "zod";

const FolderMachine = defineInfraMachine({
  version: "v1alpha1",
  kind: "FolderMachine",
  description: "A file.",
  spec: z.object({ folder: z.string() }),
});

async function connect({ identity, object, machine }) {
  const file = join(object.spec.folder, `${identity}.json`);
  const instance = { providerID: `folder:///${identity}`, identity, state: "running" };
  return {
    account: object.spec.folder,
    idempotent: true,
    settleMs: 0,
    pollMs: 50,
    observe: async () => (existsSync(file) ? [instance] : []),
    resolve: async () => ({}),
    async create(_inputs, { value }) {
      writeFileSync(`${file}.part`, JSON.stringify({ ...instance, ...machine, userData: value.toString() }));
      renameSync(`${file}.part`, file);
      return instance;
    },
    delete: async () => rmSync(file, { force: true }),
  };
}

export default defineProvider({
  name: "folder",
  description: "Files that stand for servers.",
  kinds: [FolderMachine, defineTemplate(FolderMachine)],
  machine: { kind: FolderMachine, connect, list: async () => [] },
});
