// The fixture was written by cabee96, and may never be changed: a running cluster of one Machine with `apiServerPort`
// 443, and its simulated cloud. Keys and certificates were removed, and `$STATE` stands for the state folder.

import { Node } from "@ironherd/core";
import { newAuthority } from "@ironherd/core/pki";
import { SimulatedInstance } from "@ironherd/core/testing";
import { SimulatedNetwork } from "../../../core/src/testing/simulated/cloud.ts";
import { linesOf, plant } from "../../../core/test/support/stored.ts";
import { kubeadmFleet, secret } from "./fleet.ts";

/** The cluster's key pairs, which are quicker to make than the default ones. */
export async function authorities() {
  const { certificate, key } = await newAuthority("ca", { now: Date.now(), days: 9, algorithm: "ECDSA-P256" });
  const pair = { "tls.crt": certificate, "tls.key": key };
  return ["ca", "etcd", "proxy", "sa"].map((purpose) => secret(`demo-${purpose}`, pair));
}

/** `edit` may change the objects, which it gets by kind, before they are stored. */
export async function releasedCluster(edit = (_objects) => {}) {
  const fleet = await kubeadmFleet();
  const lines = linesOf(new URL("../fixtures/control-plane-2.jsonl", import.meta.url), (text) =>
    text.replaceAll("$STATE", fleet.stateDirectory),
  );
  const {
    Network: network,
    Instance: instance,
    Node: node,
    ...objects
  } = Object.fromEntries(lines.map((line) => [line.kind, line]));
  // Generations start again in this store, so the stored one would vouch for the next edit.
  objects.KubeadmControlPlane.status.observedGeneration = 0;
  edit(objects);
  await plant(fleet, Object.values(objects));
  await plant({ store: fleet.cloud, registry: { kinds: [SimulatedNetwork, SimulatedInstance] } }, [network, instance]);
  await plant({ store: await fleet.nodes(), registry: { kinds: [Node] } }, [node]);
  await fleet.apply(...(await authorities()));
  return {
    ...fleet,
    first: objects.Machine.metadata.name,
    declared: objects.KubeadmControlPlane.spec.kubeadmConfigSpec,
  };
}
