import { needs } from "@ironherd/tools";
import { expect, test } from "vitest";
import { labFolder } from "../support/openstack-lab.ts";
import { liveAndDie, templateLike } from "../support/openstack-lifecycle.ts";

const { title, file } = templateLike("openstack-without-lb.yaml", "without-lb.yaml");

async function whileUp({ project, spec, servers }) {
  const { id } = servers.find(({ name }) => name.includes("control-plane"));
  const { ports } = await project.api("GET", `network/v2.0/ports?device_id=${id}`);
  const { floatingips } = await project.api("GET", "network/v2.0/floatingips");
  expect(floatingips).toMatchObject([{ floating_ip_address: spec.controlPlaneEndpoint.host, port_id: ports[0].id }]);
}

needs("kubernetes", "kubeadm")(`${title} on a real OpenStack`, () => {
  test.runIf(labFolder)(
    "the cluster scales, moves into itself and leaves nothing, despite faults",
    { timeout: 900_000 },
    () =>
      liveAndDie(file, {
        controlPlanes: 1,
        pivot: true,
        whileUp,
        creation: {
          lost: [/^POST .*\/subnets$/, /^POST .*\/security-group-rules$/, /^POST .*\/floatingips$/, /^POST .*\/ports$/],
          fatal: [/^POST .*\/routers$/, /^POST .*\/servers$/],
        },
        deletion: {
          lost: [/^DELETE .*\/ports\//, /^DELETE .*\/routers\//],
          fatal: [/^POST .*\/action$/, /^DELETE .*\/networks\//],
        },
      }),
  );
});
