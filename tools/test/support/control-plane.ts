import { X509Certificate } from "node:crypto";
import { once } from "node:events";
import { setTimeout as pause } from "node:timers/promises";
import { createServer } from "node:tls";
import { newClient } from "@ironherd/core/pki";
import { eventually, startEtcdMember } from "@ironherd/tools";
import { onTestFinished } from "vitest";
import { parse, parseAllDocuments } from "yaml";

const SYSTEM = "/api/v1/namespaces/kube-system";
const STATIC_PODS = ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"];

/** Repeats `work` until the test ends. What it throws ends it, and is kept. */
function keepDoing(work) {
  const state = { running: true, failure: undefined };
  const ended = (async () => {
    while (state.running) await work().then(() => pause(20));
  })().catch((error) => (state.failure = error));
  const stop = () => ((state.running = false), ended);
  onTestFinished(stop);
  return { stop, failure: () => state.failure };
}

const STEP = /(?<="controller":"kubeadmcontrolplane".*"msg":")(Created|Deleting|Handed|Removed|Let)\b/g;

/** Runs a manager, and kills it after every other step of each kind that it takes with the control plane. */
export function keepKillingManagers(user) {
  const taken = {};
  const killedAfter: string[] = [];
  let manager = user.start(["run"]);
  let read = 0;
  const loop = keepDoing(async () => {
    const steps = manager.output.stderr.match(STEP)?.slice(read) ?? [];
    read += steps.length;
    const fatal = steps.filter((step) => (taken[step] = (taken[step] ?? 0) + 1) % 2 === 1);
    if (fatal.length === 0) return;
    await manager.kill();
    killedAfter.push(...fatal);
    [manager, read] = [user.start(["run"]), 0];
  });
  return { ...loop, killedAfter };
}

/** Serves nothing but a certificate with the name that kubeadm gives an API server's. */
async function serveCertificate(authority, days) {
  const terms = { now: Date.now(), days, algorithm: "ECDSA-P256" };
  const { certificate: cert, key } = await newClient(authority, { user: "kube-apiserver" }, terms);
  const server = createServer({ cert, key }, (socket) => socket.on("error", () => {}).resume());
  await once(server.listen(0, "127.0.0.1"), "listening");
  const expiry = new Date(new X509Certificate(cert).validTo);
  return { to: { host: "127.0.0.1", port: server.address().port }, expiry, close: () => server.close() };
}

/** Does for each instance what its server would: a real etcd member, and a Node with static Pods that only say so. */
export function playServers(user, workload) {
  const servers = new Map();
  const history = { inits: 0, peak: 0, joinedAt: [], terminatedAsMember: [], handovers: 0 };
  onTestFinished(() => Promise.all([...servers.values()].map(({ etcd, api }) => (api.close(), etcd.stop()))));

  async function call(method, path, body?) {
    const reply = await workload.request(method, path, body);
    if (reply.status >= 300) throw new Error(`${method} ${path}: ${JSON.stringify(reply.body)}`);
    return reply.body;
  }
  const setReady = (name, status) =>
    call("PATCH", `/api/v1/nodes/${name}/status`, {
      status: { conditions: [{ type: "Ready", status, lastTransitionTime: new Date().toISOString() }] },
    });
  const alive = () => [...servers.values()].filter(({ dead }) => !dead);
  const memberNames = async () =>
    JSON.parse(await alive().at(-1).etcd.etcdctl("member", "list", "-w", "json"))
      .members.map(({ name }) => name)
      .sort();

  async function register({ name, providerID }, kubeletPort) {
    for (const component of STATIC_PODS) {
      const metadata = { name: `${component}-${name}`, annotations: { "kubernetes.io/config.mirror": "static" } };
      await call("POST", `${SYSTEM}/pods`, {
        metadata,
        spec: { nodeName: name, containers: [{ name: component, image: component }] },
      });
      await call("PATCH", `${SYSTEM}/pods/${metadata.name}/status`, {
        status: { conditions: [{ type: "Ready", status: "True" }] },
      });
    }
    const status = {
      addresses: [{ type: "InternalIP", address: "127.0.0.1" }],
      daemonEndpoints: { kubeletEndpoint: { Port: kubeletPort } },
    };
    await call("POST", "/api/v1/nodes", { metadata: { name }, spec: { providerID }, status });
    await setReady(name, "True");
  }

  async function boot(instance) {
    const { files, founding } = readUserData(instance.userData);
    const file = (ending) => files.find(({ path }) => path.endsWith(ending)).content;
    const authority = { certificate: file("/etcd/ca.crt"), key: file("/etcd/ca.key") };
    const api = await serveCertificate(authority, 200);
    const etcd = await startEtcdMember({
      name: instance.name,
      authority,
      peer: founding ? undefined : alive().at(-1).etcd,
      otherPorts: [{ pod: `kube-apiserver-${instance.name}`, port: 6443, to: api.to }],
    });
    servers.set(instance.name, { name: instance.name, etcd, api });
    await register(instance, etcd.kubeletPort);
    if (founding) {
      history.inits++;
      const data = {
        ClusterConfiguration: String(
          parseAllDocuments(file(instance.userData.startsWith("{") ? "/kubeadm.yml" : "/kubeadm.yaml"))[0],
        ),
      };
      await call("POST", `${SYSTEM}/configmaps`, { metadata: { name: "kubeadm-config" }, data });
    } else {
      const { data } = await call("GET", `${SYSTEM}/configmaps/kubeadm-config`);
      history.joinedAt.push(parse(data.ClusterConfiguration).kubernetesVersion);
    }
  }

  async function terminate({ name, etcd, api }) {
    servers.delete(name);
    api.close();
    if ((await etcd.log()).includes("leadership transfer finished")) history.handovers++;
    await etcd.stop();
    // A member answers from its own copy of the list, which may be a moment behind the leader's.
    await eventually("a linearizable read", () => alive().at(-1).etcd.etcdctl("get", "canary"));
    if ((await memberNames()).includes(name)) history.terminatedAsMember.push(name);
  }

  const loop = keepDoing(async () => {
    const instances = user.instances();
    history.peak = Math.max(history.peak, instances.length);
    for (const server of servers.values())
      if (!instances.some(({ name }) => name === server.name)) await terminate(server);
    for (const instance of instances) if (!servers.has(instance.name)) await boot(instance);
  });

  async function killEtcd(server) {
    server.dead = true;
    await server.etcd.kill();
  }
  return { ...loop, history, alive, memberNames, setReady, killEtcd };
}

/** From cloud-config or Ignition. */
function readUserData(text) {
  const { write_files: written, runcmd, storage } = parse(text);
  const files =
    written ?? storage.files.map(({ path, contents }) => ({ path, content: atob(contents.source.split(",")[1]) }));
  const script = runcmd?.[0] ?? files.find(({ path }) => path === "/etc/kubeadm.sh").content;
  return { files, founding: /^kubeadm init/m.test(script) };
}
