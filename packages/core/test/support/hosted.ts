import * as core from "@ironherd/core";
import { openSimulatedNodes } from "@ironherd/core/testing";
import { onTestFinished } from "vitest";
import { newFleet } from "./fleet.ts";

export const TARGET = "default-demo";
export const SSH_KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIExample someone@example";
export const PULL_SECRET = '{"auths":{"registry.example":{"auth":"Y2FuYXJ5"}}}';

const own = (kind, name, spec, metadata = {}) => ({
  apiVersion: "ironherd.io/v1alpha1",
  kind,
  metadata: { name, ...metadata },
  spec,
});

export const secret = (name, stringData, metadata = {}) => ({
  apiVersion: "v1",
  kind: "Secret",
  metadata: { name, ...metadata },
  stringData,
});

export const hostedCluster = (spec = {}, metadata = {}) =>
  own(
    "HostedCluster",
    "demo",
    {
      platform: { type: "Simulated" },
      controlPlaneEndpoint: { host: "api.demo.invalid", port: 6443 },
      credentials: { name: "cloud" },
      pullSecret: { name: "pull" },
      sshKey: { name: "ssh" },
      ignitionEndpoint: { url: "https://ignition.demo.invalid/ignition", token: { name: "token" } },
      ...spec,
    },
    metadata,
  );

export const hostedSecrets = (metadata = {}) => [
  secret("cloud", { key: "first" }, metadata),
  secret("pull", { ".dockerconfigjson": PULL_SECRET }, metadata),
  secret("ssh", { "id_rsa.pub": `${SSH_KEY}\n` }, metadata),
  secret("token", { token: "first-token" }, metadata),
];

export const nodePool = (spec = {}, name = "workers", metadata = {}) =>
  own(
    "NodePool",
    name,
    { clusterName: "demo", replicas: 2, platform: { type: "Simulated", simulated: { cpus: 2 } }, ...spec },
    metadata,
  );

export const inline = (source) => Buffer.from(source.split(",")[1], "base64").toString();

/** A fleet that can also look into the target namespace of the HostedCluster "demo". */
export async function hostedFleet(options = {}) {
  const fleet = await newFleet(options);
  const inTarget = (type, name) => fleet.store.get(type, { namespace: TARGET, name });
  let nodes;
  return {
    ...fleet,
    inTarget,
    text: async (name, key = "value") => core.secretBytes(await inTarget(core.Secret, name), key)?.toString(),
    listTarget: async (type) => (await core.listAll(fleet.store, type, { namespace: TARGET })).items,
    async workload() {
      if (nodes) return nodes;
      const { metadata } = await inTarget(core.ExternalInfraCluster, "demo");
      nodes = await openSimulatedNodes(
        `${fleet.stateDirectory}/simulated-cloud`,
        metadata.annotations[core.Annotation.identity],
      );
      onTestFinished(() => nodes.close());
      return nodes;
    },
  };
}

export async function runningHosted(objects = [hostedCluster(), nodePool()], options = {}) {
  const fleet = await hostedFleet(options);
  await fleet.apply(...hostedSecrets(), ...objects);
  await fleet.settled();
  return fleet;
}
