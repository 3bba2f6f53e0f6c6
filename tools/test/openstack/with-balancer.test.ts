import { needs } from "@ironherd/tools";
import { expect, test } from "vitest";
import { labFolder } from "../support/openstack-lab.ts";
import { liveAndDie, templateLike } from "../support/openstack-lifecycle.ts";

const { title, file } = templateLike("openstack.yaml", "default.yaml");

async function whileUp({ project, spec, status, servers }) {
  const { id, ip, name } = status.apiServerManagedLoadBalancer;
  const { loadbalancers } = await project.api("GET", "load-balancer/v2/lbaas/loadbalancers");
  const { floatingips } = await project.api("GET", "network/v2.0/floatingips");
  expect([name, spec.controlPlaneEndpoint]).toEqual([
    "k8s-clusterapi-cluster-team-a-demo-kubeapi",
    { host: ip, port: 6443 },
  ]);
  expect(loadbalancers).toMatchObject([{ id }]);
  expect(floatingips).toMatchObject([{ floating_ip_address: ip, port_id: loadbalancers[0].vip_port_id }]);

  const { members } = await project.api("GET", `load-balancer/v2/lbaas/pools/${loadbalancers[0].pools[0].id}/members`);
  const controlPlane = servers.filter((server) => server.name.includes("control-plane"));
  expect(members.map(({ address }) => address).sort()).toEqual(
    controlPlane.map(({ addresses }) => addresses[status.network.name][0].addr).sort(),
  );
  expect(members).toHaveLength(3);
}

needs("kubernetes", "kubeadm")(`${title} on a real OpenStack`, () => {
  test.runIf(labFolder)(
    "three control-plane machines scale, move and leave nothing, despite faults",
    { timeout: 900_000 },
    () =>
      liveAndDie(file, {
        controlPlanes: 3,
        whileUp,
        creation: {
          lost: [
            /^POST .*\/networks$/,
            /^POST .*\/security-groups$/,
            /^POST .*\/listeners$/,
            /^POST .*\/members$/,
            /^POST .*\/servers$/,
          ],
          fatal: [/^POST .*\/loadbalancers$/, /^POST .*\/floatingips$/, /^POST .*\/ports$/, /^POST .*\/servers$/],
        },
        deletion: {
          lost: [/^POST .*\/action$/, /^DELETE .*\/floatingips\//, /^DELETE .*\/networks\//],
          fatal: [/^DELETE .*\/ports\//, /^DELETE .*\/loadbalancers\//, /remove_router_interface$/],
        },
      }),
  );
});
