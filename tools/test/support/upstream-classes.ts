// Upstream's classes, each with its Cluster.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { substitute } from "@ironherd/core";
import { sharedFolder } from "@ironherd/tools";
import { parseAllDocuments } from "yaml";

const FILES = {
  aws: ["classes/aws.yaml"],
  openstack: ["classes/openstack-class.yaml", "classes/openstack-cluster.yaml"],
  metal3: ["classes/metal3-class.yaml", "classes/metal3-cluster.yaml"],
  dev: ["dev/quick-start-class.yaml", "dev/quick-start-cluster.yaml"],
};

const VARIABLES = {
  CLUSTER_NAME: "demo",
  NAMESPACE: "default",
  KUBERNETES_VERSION: "v1.34.0",
  CONTROL_PLANE_MACHINE_COUNT: "1",
  WORKER_MACHINE_COUNT: "2",
  AWS_REGION: "us-east-1",
  AWS_SSH_KEY_NAME: "demo",
  AWS_CONTROL_PLANE_MACHINE_TYPE: "t3.large",
  AWS_NODE_MACHINE_TYPE: "m5.large",
  CNI_RESOURCES: "{}",
  IMAGE_URL: "http://images.invalid/node.img",
  IMAGE_FORMAT: "raw",
  IMAGE_CHECKSUM: "http://images.invalid/node.img.sha256sum",
  IMAGE_CHECKSUM_TYPE: "sha256",
  CLUSTER_APIENDPOINT_HOST: "192.0.2.1",
  CLUSTER_APIENDPOINT_PORT: "6443",
};

/** `others` are the class and its templates, without add-ons and address pools. */
export function upstreamClass(name, variables = {}) {
  const sources = FILES[name].map((file) => ({
    name: file,
    text: readFileSync(join(sharedFolder(), "upstream", file), "utf8"),
  }));
  const documents = substitute(sources, { ...VARIABLES, ...variables }).flatMap(({ text }) =>
    parseAllDocuments(text, { version: "1.1" }),
  );
  const objects = documents.map((document) => document.toJS()).filter(Boolean);
  for (const { metadata } of objects) delete metadata.namespace;
  const [cluster, definition] = ["Cluster", "ClusterClass"].map((kind) =>
    objects.find((object) => object.kind === kind),
  );
  // The Metal3 example is v1beta2 and uses this field of v1beta1, which an API server drops.
  if (name === "metal3")
    for (const part of [definition.spec.controlPlane, ...definition.spec.workers.machineDeployments])
      delete part.machineHealthCheck;
  return { cluster, others: objects.filter(({ kind }) => /^ClusterClass$|(?<!Data)Template$/.test(kind)) };
}

/** The OpenStack class's own variables that choose an image by name, and cloud-init. */
export function withImageName({ cluster, others }, imageName) {
  const values = { imageName, imageRef: "", injectIgnitionSysext: false };
  const kept = cluster.spec.topology.variables.filter(({ name }) => !(name in values));
  cluster.spec.topology.variables = [...kept, ...Object.entries(values).map(([name, value]) => ({ name, value }))];
  return { cluster, others };
}
