import * as core from "@ironherd/core";
import baremetal, { BareMetalHost, Metal3Machine } from "@ironherd/provider-baremetal";
import { startRedfish } from "@ironherd/tools";
import { expect, onTestFinished } from "vitest";
import { fastClock, intercepted, newFleet } from "../../../core/test/support/fleet.ts";

export const SERVING = { IRONHERD_BAREMETAL_DATA_LISTEN: "127.0.0.1:0" };

export async function redfish(options = {}) {
  const lab = await startRedfish(options);
  onTestFinished(() => lab.stop());
  return lab;
}

/** The embedded store with this provider, and a second one that stands for the workload cluster. */
export async function newSite({ env = {}, speed = 20, nodes: given = undefined, beside = [] } = {}) {
  const nodes = given ?? (await core.openEmbeddedStore());
  if (!given) onTestFinished(() => nodes.close());
  const openWorkload = async () => intercepted(nodes, { close: async () => {} });
  let intercept;
  const provider = {
    ...baremetal,
    cluster: { ...baremetal.cluster, openWorkload },
    controllers: (manager, registry) => baremetal.controllers(Object.assign(manager, { intercept }), registry),
  };
  const fleet = await newFleet({ providers: [provider, ...beside], clock: fastClock(speed) });
  const logged: string[] = [];
  const keep = (fields, message) => logged.push(JSON.stringify([fields, message]));
  const log = {
    debug: keep,
    info: keep,
    warn: keep,
    error: (fields, message) => (keep(fields, message), fleet.errors.push(message)),
  };
  const { manage } = fleet;
  fleet.manage = (overrides = {}) => manage({ env, log, ...overrides });
  const host = (name) => fleet.get(BareMetalHost, name);

  return {
    ...fleet,
    env,
    nodes,
    logged,
    host,
    hosts: () => fleet.list(BareMetalHost),
    stateOf: async (name) => (await host(name)).status?.provisioning.state,
    errorOf: async (name) => (await host(name)).status?.errorMessage,
    whyNot: async (name) => (await fleet.condition(Metal3Machine, name, "Ready"))?.message,
    gone: (type, name) => expect.poll(() => fleet.get(type, name)).toBeUndefined(),
    secretText: async (name, key) => core.secretBytes(await fleet.get(core.Secret, name), key)?.toString(),
    setHostStatus: (name, status) =>
      fleet.store.patch(BareMetalHost, { namespace: "default", name }, { status }, { subresource: "status" }),

    /** Starts a manager that sends no write, and returns the set that they are added to. */
    dryRun() {
      const writes = new Set<string>();
      intercept = ({ action, detail }) => writes.add(`${action} ${detail}`);
      fleet.manage();
      return writes;
    },

    /** As a kubelet without a cloud provider registers. */
    register: (name, { addresses = undefined, spec = undefined, ...metadata } = {}) =>
      nodes.create(core.Node, {
        metadata: { name, ...metadata },
        spec,
        status: { addresses, conditions: [{ type: "Ready", status: "True" }] },
      }),

    /** Returns once this much of the site's time has passed, and the manager has done all that came due in it. */
    async after(ms) {
      const until = fleet.clock.now() + ms;
      await expect.poll(() => fleet.clock.now()).toBeGreaterThan(until);
      await fleet.quiet();
    },

    /** All that a user could come to see, but for the Secrets themselves. */
    async everythingSaid() {
      const types = (await fleet.store.catalog()).types.filter(({ kind }) => kind !== "Secret");
      return JSON.stringify([logged, await Promise.all(types.map((type) => fleet.list(type)))]);
    },
  };
}

/** Hosts as Metal3's operator leaves them when they are free. */
export async function addOperatorHosts(site, hosts) {
  for (const { metadata, spec } of hosts) {
    const marked = { namespace: "default", finalizers: ["baremetalhost.metal3.io"], ...metadata };
    const created = await site.store.create(BareMetalHost, { metadata: marked, spec: { online: false, ...spec } });
    const status = { provisioning: { state: "available" }, poweredOn: false };
    await site.store.patch(BareMetalHost, created.metadata, { status }, { subresource: "status" });
  }
}

export const PROVISIONED = { provisioning: { state: "provisioned" }, poweredOn: true };
