import { Annotation, Machine } from "@ironherd/core";
import { BareMetalHost, Metal3Machine } from "@ironherd/provider-baremetal";
import { expect, test } from "vitest";
import { replace, strip } from "../../core/test/support/careless.ts";
import { cluster, hostsOf, machine } from "./support/objects.ts";
import { newSite, redfish } from "./support/site.ts";

const claimOf = ({ metadata: { annotations, labels, finalizers }, spec }) => ({
  annotations: { ...annotations, [Annotation.lastApplied]: undefined },
  labels,
  finalizers: finalizers?.toSorted(),
  spec,
});

test("a claimed host that is replaced or stripped keeps its claim, is not booted again, and is released", async () => {
  const [site, lab] = [await newSite(), await redfish({ systems: 1 })];
  const [server] = lab.servers;
  const [[host, secret], [owner, infra]] = [hostsOf(lab), machine("one")];
  await site.apply(...cluster(), host, secret, owner, infra);
  await site.settled("provisioned");
  await site.quiet();
  const claim = claimOf(await site.host("node0"));
  const isRecovered = () =>
    expect.poll(async () => claimOf(await site.host("node0")), { timeout: 20_000 }).toEqual(claim);

  await strip(site.store, BareMetalHost, "node0", "annotations", "labels");
  await isRecovered();
  await replace(site.store, BareMetalHost, host);
  await isRecovered();

  await site.stop();
  await replace(site.store, BareMetalHost, host);
  await replace(site.store, Metal3Machine, infra);
  await replace(site.store, Machine, owner);
  site.manage();
  await isRecovered();
  await site.settled("provisioned");
  expect([server.power, server.boots.length]).toEqual(["On", 1]);

  await site.delete(Machine, "one");
  await site.gone(Machine, "one");
  await site.quiet();
  expect([server.power, (await site.host("node0")).spec.consumerRef]).toEqual(["Off", undefined]);
});
