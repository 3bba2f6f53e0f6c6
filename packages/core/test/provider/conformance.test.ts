// The kit passes a sound provider, and fails one with each fault in the check that is meant for it.

import { randomUUID } from "node:crypto";
import { defineProvider, done, isDeleting } from "@ironherd/core";
import {
  conformance,
  openSimulatedCloud,
  SimulatedInstance,
  SimulatedMachine,
  SimulatedMachineTemplate,
  simulatedProvider,
} from "@ironherd/core/testing";
import { describe, expect, test } from "vitest";
import { scratchFolder, simulated } from "../support/fleet.ts";

/** A cloud with servers and disks and no idempotency key, and a driver for it that `fault` may change. */
function subjectWith(fault = (..._args) => ({}), more = (_own) => ({})) {
  const cloud = { servers: new Map(), disks: new Set() };
  async function connect(context) {
    const { identity, providerID } = context;
    const launch = (mark) => {
      const server = { providerID: `toy:///${randomUUID()}`, identity: mark, state: "running" };
      cloud.servers.set(server.providerID, server);
      cloud.disks.add(`disk-${identity}`);
      return server;
    };
    const sound = {
      account: "toy",
      idempotent: false,
      settleMs: 1_000,
      pollMs: 500,
      observe: async () =>
        [...cloud.servers.values()].filter((one) => one.identity === identity || one.providerID === providerID),
      resolve: async () => ({}),
      create: async () => launch(identity),
      delete: async (id) => void cloud.servers.delete(id),
      cleanUp: async () => void cloud.disks.delete(`disk-${identity}`),
    };
    return { ...sound, ...fault({ ...context, cloud, sound, launch }) };
  }
  const provider = defineProvider({
    name: "toy",
    description: "For this test.",
    kinds: [SimulatedMachine, SimulatedMachineTemplate],
    machine: { kind: SimulatedMachine, connect, list: async () => [] },
    ...more(cloud),
  });
  const account = {
    machineSpec: {},
    instances: async () => [...cloud.servers.keys()],
    resources: async () => [...cloud.disks],
  };
  return { provider, open: async () => account, speed: 200 };
}

const memoryOf = () => new Set();

const FAULTS = [
  ["repeated create", "says that it is idempotent", subjectWith(() => ({ idempotent: true }))],
  [
    "repeated create",
    "left a duplicate",
    subjectWith(({ sound }) => ({ observe: async () => (await sound.observe()).slice(0, 1) })),
  ],
  ["lost reply", "create must tag it", subjectWith(({ launch }) => ({ create: async () => launch(undefined) }))],
  [
    "delete twice",
    "a second delete failed: 404",
    subjectWith(({ cloud }) => ({
      delete: async (id) => (cloud.servers.delete(id) ? undefined : Promise.reject(new Error("404"))),
    })),
  ],
  [
    "pause",
    "the cloud changed while the cluster was paused",
    subjectWith(undefined, (cloud) => {
      const reconcile = async (object) => (isDeleting(object) && cloud.servers.delete(object.spec.providerID), done);
      return { controllers: () => [{ name: "eager", type: SimulatedMachine, reconcile }] };
    }),
  ],
  [
    "move",
    "the new manager cannot find an instance",
    subjectWith(({ host, sound }) => ({
      create: async () => sound.create().then((server) => (host.once(memoryOf).add(server), server)),
      observe: async () => (await sound.observe()).filter((server) => host.once(memoryOf).has(server)),
    })),
  ],
  ["nothing leaked", "these are left: disk-", subjectWith(() => ({ cleanUp: undefined }))],
];

test.each(FAULTS)("%s fails a provider that breaks it: %s", async (name, message, subject) => {
  await expect(
    conformance(subject)
      .find((check) => check.name === name)
      .run(),
  ).rejects.toThrow(message);
});

async function openSimulated() {
  const directory = scratchFolder();
  const cloud = await openSimulatedCloud(directory);
  const names = async (type) => (await cloud.list(type)).items.map(({ metadata }) => metadata.name);
  return {
    objects: [simulated("SimulatedCluster", "demo", { directory })],
    machineSpec: {},
    poolSpec: {},
    instances: () => names(SimulatedInstance),
    resources: () => names({ ...SimulatedInstance, kind: "Network", plural: "networks" }),
    close: () => cloud.close(),
  };
}

describe.each([
  ["the same provider without a fault", () => subjectWith()],
  ["the simulated provider", () => ({ provider: simulatedProvider, open: openSimulated, speed: 200 })],
])("%s passes", (_, subject) => {
  test.each(conformance(subject()))("$name", ({ run }) => expect(run()).resolves.toBeUndefined());
});
