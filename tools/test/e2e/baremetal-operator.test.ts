// Metal3's own operator, with the provisioner that calls no BMC.

import { join } from "node:path";
import * as core from "@ironherd/core";
import baremetal, { BareMetalHost } from "@ironherd/provider-baremetal";
import { findOnPath, needs, startKubernetes } from "@ironherd/tools";
import { expect, onTestFinished, test } from "vitest";
import { newFleet } from "../../../packages/core/test/support/fleet.ts";
import { cluster, hostAt, machine, secret } from "../../../packages/provider-baremetal/test/support/objects.ts";
import { startDaemon } from "../../src/process/daemon.ts";

const [program, source] = [findOnPath("baremetal-operator"), process.env.BAREMETAL_OPERATOR_SOURCE];
const obstacle =
  program && source ? "" : " (skipped. It needs baremetal-operator on PATH, and BAREMETAL_OPERATOR_SOURCE.)";

const IMAGE = {
  url: "http://images.invalid/node.raw",
  checksum: "ab".repeat(32),
  checksumType: "sha256",
  diskFormat: "raw",
};

needs("kubernetes")("beside the real baremetal-operator", () => {
  test.skipIf(obstacle)(
    `a Machine claims a host, gets its image and its Node, and frees it${obstacle}`,
    async () => {
      const lab = await startKubernetes();
      onTestFinished(() => lab.stop());
      await lab.kubectl(["create", "-f", join(source, "config/base/crds/bases")]);
      await lab.kubectl(["wait", "--for=condition=Established", "crd", "--all"]);
      const store = await core.openStore(core.chooseStore({ kubeconfig: lab.kubeconfig }, {}));
      onTestFinished(() => store.close());
      const fleet = await newFleet({ store, providers: [baremetal], clock: core.systemClock });
      await core.installCrds(store, fleet.registry);
      const operator = await startDaemon({
        program,
        args: [
          "--test-mode",
          "--namespace=default",
          "--webhook-port=0",
          "--metrics-addr=0",
          "--health-addr=127.0.0.1:0",
        ],
        env: { KUBECONFIG: lab.kubeconfig },
        ready: /starting manager/,
      });
      onTestFinished(() => operator.stop());

      const settings = {
        spec: { online: false, bootMACAddress: "02:00:00:00:00:01" },
        metadata: { annotations: { "ironherd.io/driver": "metal3" } },
      };
      const login = { username: "admin", password: "unused" };
      await fleet.apply(
        ...cluster(),
        secret("demo-kubeconfig", { value: lab.kubeconfigFor("tenant") }),
        ...hostAt("one", "ipmi://127.0.0.1:1", login, settings),
        ...machine("one", { image: IMAGE }),
      );
      const host = () => fleet.get(BareMetalHost, "one");
      fleet.manage();
      await expect.poll(async () => (await host()).status?.provisioning.state, { timeout: 80_000 }).toBe("provisioned");
      expect((await host()).status.provisioning.image).toMatchObject({ url: IMAGE.url, format: "raw" });

      const labels = { "metal3.io/uuid": (await host()).metadata.uid };
      const status = { conditions: [{ type: "Ready", status: "True" }] };
      await lab.request("POST", "/api/v1/nodes", { metadata: { name: "node", labels }, status });
      await fleet.settled();
      expect((await store.get(core.Node, { name: "node" })).spec.providerID).toBe("metal3://default/one/one");

      await fleet.delete(core.Machine, "one");
      await expect.poll(() => fleet.list(core.Machine), { timeout: 80_000 }).toEqual([]);
      const { spec, status: after } = await host();
      expect([spec.consumerRef, spec.image, after.provisioning.state]).toEqual([undefined, undefined, "available"]);
    },
    300_000,
  );
});
