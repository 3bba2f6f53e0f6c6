// A healthy pool, alone and then beside a cloud, a BMC and a workload cluster that accept connections and never answer.

import { createServer, type Socket } from "node:net";
import type { MotoLab } from "../aws/moto.ts";
import { startStrictAws } from "../aws/strict/proxy.ts";
import { eventually } from "../eventually.ts";
import { listenOnLoopback } from "../process/ports.ts";
import { POOL, UNLIMITED } from "./aws.ts";
import { atMost, type Figure } from "./figures.ts";
import { ec2, ENDPOINT, type Infrastructure, poolIn, simulated } from "./fleets.ts";
import { SIMULATED, type Site } from "./site.ts";

async function blackHole() {
  const sockets = new Set<Socket>();
  const server = createServer((socket) => void sockets.add(socket.on("error", () => {})));
  const address = `127.0.0.1:${await listenOnLoopback(server)}`;
  const close = () => [server.close(), ...[...sockets].map((socket) => socket.destroy())];
  return { address, close, called: () => sockets.size > 0 };
}

const secret = (stringData: object) => ({ apiVersion: "v1", kind: "Secret", stringData });

const deadOpenStack = (address: string): Infrastructure => ({
  prefix: "OpenStack",
  version: "v1beta2",
  external: true,
  cluster: { identityRef: { name: "demo", cloudName: "dead" }, ...ENDPOINT },
  machine: { flavor: { id: "1" }, image: { filter: { name: "linux" } } },
  more: [
    secret({
      "clouds.yaml": `clouds: {dead: {auth: {auth_url: "http://${address}/v3", application_credential_id: a, application_credential_secret: b}}}`,
    }),
  ],
});

const deadMetal = (address: string): Infrastructure => ({
  prefix: "Metal3",
  version: "v1beta2",
  external: true,
  cluster: ENDPOINT,
  machine: { image: { url: `http://${address}/installer.iso`, diskFormat: "live-iso" } },
  more: [
    secret({ username: "a", password: "b" }),
    {
      apiVersion: "metal3.io/v1alpha1",
      kind: "BareMetalHost",
      spec: {
        online: false,
        bmc: { address: `redfish-virtualmedia+http://${address}/redfish/v1/Systems/1`, credentialsName: "demo" },
      },
    },
  ],
});

export async function isolation(site: Site, moto: MotoLab): Promise<Figure[]> {
  const [aws, network] = await Promise.all([startStrictAws(moto), moto.createNetwork()]);
  const [cloud, bmc, workload] = await Promise.all([blackHole(), blackHole(), blackHole()]);
  const healthy = simulated(site.home);
  await site.declare(["warm", "alone", "beside"].flatMap((namespace) => poolIn(namespace, healthy, 0)));
  const manager = await site.startManager(SIMULATED, { ...aws.env, ...UNLIMITED });
  try {
    await site.provision("warm", POOL);
    const alone = await site.provision("alone", POOL);
    const kubeconfig = site.lab.kubeconfigFor("tenant").replace(site.lab.url, `https://${workload.address}`);
    await site.declare([
      ...poolIn("dead-cloud", deadOpenStack(cloud.address), 20),
      ...poolIn("dead-bmc", deadMetal(bmc.address), 1),
      ...poolIn("dead-workload", ec2(network), 5, kubeconfig),
    ]);
    await eventually("a call to each of the dead", () => [cloud, bmc, workload].every(({ called }) => called()));
    const beside = await site.provision("beside", POOL);
    return [
      atMost("0 to 100 beside a silent cloud, BMC and workload cluster", beside.seconds, alone.seconds * 1.5, " s", {
        target: "1.5 times its time alone",
      }),
    ];
  } finally {
    for (const { close } of [cloud, bmc, workload]) close();
    await Promise.all([manager.stop(), aws.stop()]);
  }
}
