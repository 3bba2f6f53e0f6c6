// The webhook's certificates through eleven years, on a clock that jumps.

import { X509Certificate } from "node:crypto";
import { installationManifests, Namespace, openEmbeddedStore, Registry, Secret } from "@ironherd/core";
import { expect, onTestFinished, test } from "vitest";
import { CustomResourceDefinition } from "../../src/api/kinds/builtin.ts";
import { renewServing } from "../../src/manager/webhook/certificates.ts";

const DAY_MS = 86_400_000;

test("each certificate is valid, and signed by an authority that the API server trusted beforehand", async () => {
  const [store, registry] = [await openEmbeddedStore(), new Registry()];
  onTestFinished(() => store.close());
  await store.create(Namespace, { metadata: { name: "system" } });
  const name = "clusters.cluster.x-k8s.io";
  const manifests = installationManifests({ registry, manager: { image: "x", namespace: "system" } });
  await store.create(
    CustomResourceDefinition,
    manifests.find(({ metadata }) => metadata.name === name),
  );
  const bundle = async () => {
    const { caBundle } = (await store.get(CustomResourceDefinition, { name })).spec.conversion.webhook.clientConfig;
    return atob(caBundle)
      .split(/(?=-----BEGIN)/)
      .map((pem) => new X509Certificate(pem));
  };

  const options = { store, registry, systemNamespace: "system", signal: new AbortController().signal };
  let now = Date.UTC(2030, 0, 1);
  let serving = await renewServing(options, undefined, now);
  expect(await renewServing(options, serving, now + DAY_MS)).toBe(serving);
  const issuers = new Set();
  for (; now < Date.UTC(2041, 0, 1); now += 100 * DAY_MS) {
    const trusted = await bundle();
    serving = await renewServing(options, serving, now);
    const certificate = new X509Certificate(serving.certificate);
    expect(certificate.checkHost("ironherd.system.svc")).toBeDefined();
    expect(Date.parse(certificate.validTo)).toBeGreaterThan(now + 10 * DAY_MS);
    expect(trusted.filter((one) => certificate.verify(one.publicKey) && Date.parse(one.validTo) > now)).toHaveLength(1);
    issuers.add(certificate.issuer);
  }
  expect([issuers.size, (await bundle()).length]).toEqual([2, 1]);
});

test("a damaged Secret is named, and none of its keys is quoted", async () => {
  const store = await openEmbeddedStore();
  onTestFinished(() => store.close());
  const options = { store, registry: new Registry(), systemNamespace: "default", signal: new AbortController().signal };
  const ref = { namespace: "default", name: "ironherd-webhook" };
  await renewServing(options, undefined, Date.now());
  const [key] = Object.keys((await store.get(Secret, ref)).data);
  await store.patch(Secret, ref, { data: { [key]: btoa("a private key") } });
  await expect(renewServing(options, undefined, Date.now())).rejects.toThrow(
    /^the Secret default\/ironherd-webhook is damaged: delete it$/,
  );
});
