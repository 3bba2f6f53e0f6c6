// How an API server is reached: whom it trusts, through which proxy, as whom and at which address.

import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { createServer as createHttpServer } from "node:http";
import { createServer as createHttpsServer } from "node:https";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { Cluster, ConfigMap, installationManifests, openStore, Registry } from "@ironherd/core";
import { newAuthority, newServer } from "@ironherd/core/pki";
import { needs, startKubernetes } from "@ironherd/tools";
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { parse } from "yaml";
import { run } from "../../../../tools/src/process/run.ts";
import { KubernetesStore } from "../../src/store/kubernetes/kubernetes-store.ts";
import { proxyInEnvironment } from "../../src/store/kubernetes/proxy.ts";
import { serverFromTenantKubeconfig } from "../../src/store/kubernetes/tenant-kubeconfig.ts";
import { openTenantStore } from "../../src/store/open.ts";
import { newFleet, scratchFolder } from "../support/fleet.ts";

const REF = { namespace: "default", name: "a" };
const terms = { now: Date.now(), days: 1, algorithm: "ECDSA-P256" };

const kubeconfig = (cluster, user = {}) =>
  JSON.stringify({
    "current-context": "c",
    clusters: [{ name: "c", cluster }],
    contexts: [{ name: "c", context: { cluster: "c", user: "u" } }],
    users: [{ name: "u", user }],
  });

function closedLater(store) {
  onTestFinished(() => store.close());
  return store;
}

async function listening(server) {
  const sockets = [];
  server.on("connection", (socket) => sockets.push(socket.on("error", () => {})));
  await once(server.listen(0, "127.0.0.1"), "listening");
  const close = () => (server.close(), sockets.forEach((socket) => socket.destroy()));
  onTestFinished(close);
  return { port: server.address().port, close };
}

const forward = (socket, port) => socket.pipe(connect(port, "127.0.0.1").on("error", () => {})).pipe(socket);

/** Answers every request with the same ConfigMap. */
async function serverUnder(authority, chain = "") {
  const { certificate, key } = await newServer(authority, ["127.0.0.1", "api.cluster.test"], terms);
  const reply = (_, response) => response.end(JSON.stringify({ metadata: REF }));
  return listening(createHttpsServer({ cert: certificate + chain, key }, reply));
}

test("an intermediate authority is trusted, and its sibling is not", async () => {
  const folder = scratchFolder();
  const file = (name) => join(folder, name);
  async function authority(name, ...issuer) {
    const key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", file(`${name}.key`)];
    const subject = ["-subj", `/CN=${name}`, "-addext", "basicConstraints=critical,CA:TRUE"];
    await run("openssl", ["req", "-x509", ...key, ...subject, ...issuer, "-out", file(name)]);
    return { certificate: readFileSync(file(name), "utf8"), key: readFileSync(file(`${name}.key`), "utf8") };
  }
  await authority("root");
  const underRoot = (name) => authority(name, "-CA", file("root"), "-CAkey", file("root.key"));
  const [ours, sibling] = [await underRoot("ours"), await underRoot("sibling")];
  async function ask(issuer) {
    const server = `https://127.0.0.1:${(await serverUnder(issuer, issuer.certificate)).port}`;
    const text = kubeconfig({ server, "certificate-authority-data": btoa(ours.certificate) });
    return closedLater(await openTenantStore(text)).get(ConfigMap, REF);
  }
  expect(await ask(ours)).toEqual({ metadata: REF });
  await expect(ask(sibling)).rejects.toThrow("issuer certificate");
});

describe("proxies", () => {
  /** A server, with an HTTP and a SOCKS5 proxy that record each tunnel and lead to it whatever they are asked for. */
  async function site() {
    const authority = await newAuthority("ca", terms);
    const { port } = await serverUnder(authority);
    const tunnels = [];
    const http = createHttpServer().on("connect", (_, socket) => {
      tunnels.push("http");
      socket.write("HTTP/1.1 200 OK\r\n\r\n");
      forward(socket, port);
    });
    const socks = createServer((socket) =>
      socket.once("data", () => {
        socket.write(Buffer.of(5, 0));
        socket.once("data", () => {
          tunnels.push("socks");
          socket.write(Buffer.of(5, 0, 0, 1, 0, 0, 0, 0, 0, 0));
          forward(socket, port);
        });
      }),
    );
    const ports = { HTTP: (await listening(http)).port, SOCKS: (await listening(socks)).port, PORT: port };
    const filled = (text) => text?.replace(/HTTP|SOCKS|PORT/, (name) => ports[name]);
    return { authority, tunnels, filled };
  }

  const [HTTP, SOCKS] = ["http://127.0.0.1:HTTP", "socks5://127.0.0.1:SOCKS"];

  test.for([
    ["HTTPS_PROXY is used", { HTTPS_PROXY: HTTP }, ["http"]],
    ["so is https_proxy, without a scheme", { https_proxy: "127.0.0.1:HTTP" }, ["http"]],
    ["HTTPS_PROXY may be SOCKS5", { HTTPS_PROXY: SOCKS }, ["socks"]],
    ["HTTP_PROXY is not for HTTPS", { HTTP_PROXY: HTTP }, []],
    ["NO_PROXY exempts a domain", { HTTPS_PROXY: HTTP, NO_PROXY: "10.0.0.0/8, .cluster.test" }, []],
    ["NO_PROXY exempts no other", { HTTPS_PROXY: HTTP, NO_PROXY: "10.0.0.0/8,other.test" }, ["http"]],
    ["loopback is exempt", { HTTPS_PROXY: HTTP, host: "127.0.0.1" }, []],
    ["proxy-url overrides all", { HTTPS_PROXY: HTTP, NO_PROXY: "*", host: "127.0.0.1", proxyUrl: SOCKS }, ["socks"]],
  ])("%s", async ([, { host = "api.cluster.test", proxyUrl, ...env }, expected]) => {
    const { authority, tunnels, filled } = await site();
    for (const name of ["HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY"].flatMap((one) => [one, one.toLowerCase()]))
      vi.stubEnv(name, filled(env[name]));
    onTestFinished(() => vi.unstubAllEnvs());
    const cluster = { server: filled(`https://${host}:PORT`), "proxy-url": filled(proxyUrl) };
    const server = serverFromTenantKubeconfig(kubeconfig(cluster));
    // Without a proxy the name leads to loopback too, and no resolver is asked.
    const lookup = (_name, _options, found) => found(null, [{ address: "127.0.0.1", family: 4 }]);
    const credentials = async () => ({ headers: {}, tls: { ca: authority.certificate, lookup } });
    expect(await closedLater(new KubernetesStore({ ...server, credentials })).get(ConfigMap, REF)).toBeDefined();
    expect(tunnels).toEqual(expected);
  });

  test.for([
    ["10.96.0.1", { NO_PROXY: "a.test, 10.96.0.0/12" }, false],
    ["10.112.0.1", { NO_PROXY: "10.96.0.0/12,10.0.0.0/99,10.0.0.0/" }, true],
    ["[fd00::1]", { no_proxy: "fd00::/8" }, false],
    ["[::1]", {}, false],
    ["localhost", {}, false],
    ["a.test", { NO_PROXY: "b.test,*" }, false],
    ["10.96.0.1", { KUBERNETES_SERVICE_HOST: "10.96.0.1" }, false],
  ])("%s with %j has a proxy: %s", ([host, env, proxied]) => {
    const proxy = proxyInEnvironment(new URL(`https://${host}`), { HTTPS_PROXY: "proxy.test:3128", ...env });
    expect(proxy !== undefined).toBe(proxied);
  });

  test("a malformed variable is named, and not quoted", () => {
    const env = { HTTPS_PROXY: "ftp://me:canary@proxy.test" };
    expect(() => proxyInEnvironment(new URL("https://a.test"), env)).toThrow(/^HTTPS_PROXY is no (?!.*canary)/);
  });
});

test("a port-forward sends each impersonated group in a header of its own", async () => {
  const server = createHttpServer();
  const user = { as: "zoe", "as-groups": ["a", "b"] };
  const text = kubeconfig({ server: `http://127.0.0.1:${(await listening(server)).port}` }, user);
  const groups = [];
  server.on("upgrade", ({ headersDistinct }, socket) => {
    groups.push(headersDistinct["impersonate-group"]);
    socket.destroy();
  });
  await expect(closedLater(await openTenantStore(text)).forward(REF, 2379)).rejects.toThrow("cut off");
  expect(groups).toEqual([["a", "b"]]);
});

needs("kubernetes")("a real API server", () => {
  let lab, cluster, token;
  beforeAll(async () => {
    lab = await startKubernetes();
    const config = parse(lab.kubeconfigFor("tenant"));
    [cluster, token] = [config.clusters[0].cluster, config.users[0].user.token];
    await lab.kubectl(["create", "clusterrolebinding", "readers", "--clusterrole=cluster-admin", "--group=équipe, 東"]);
  });
  afterAll(() => lab?.stop());

  function openFile(text) {
    const file = join(scratchFolder(), "kubeconfig");
    writeFileSync(file, text);
    return openStore({ home: "kubernetes", kubeconfigs: [file] });
  }

  test.for([
    ["the operator's kubeconfig", openFile],
    ["a kubeconfig in a Secret", openTenantStore],
  ])("%s acts as the user that it impersonates", async ([, open]) => {
    const as = async (user) => closedLater(await open(kubeconfig(cluster, { token, ...user })));
    await expect((await as({ as: "zoe" })).list(ConfigMap)).rejects.toMatchObject({ reason: "Forbidden" });
    await expect(as({ "as-groups": ["a"] }).then((store) => store.list(ConfigMap))).rejects.toThrow('need "as"');

    const [groups, extra] = [["others", "équipe, 東"], { "example.com/scope(s)": ["a", "b"] }];
    const store = await as({ as: "zoe", "as-uid": "7", "as-groups": groups, "as-user-extra": extra });
    await expect.poll(() => store.list(ConfigMap)).toHaveProperty("items");
    const review = await store.discover({ group: "authentication.k8s.io", kind: "SelfSubjectReview" });
    expect((await store.create(review, { metadata: {} })).status.userInfo).toEqual({
      username: "zoe",
      uid: "7",
      groups: [...groups, "system:authenticated"],
      extra,
    });
  });

  /** The installed Deployment's Pod, the environment that a kubelet would give it, and the cluster's balancer. */
  async function installed(name) {
    const manifests = installationManifests({ registry: new Registry([]), manager: { image: "ironherd" } });
    const { spec } = manifests.find(({ kind }) => kind === "Deployment").spec.template;
    const { body: pod } = await lab.request("POST", "/api/v1/namespaces/default/pods", { metadata: { name }, spec });
    const fields = spec.containers[0].env.filter(({ valueFrom }) => valueFrom);
    const { hostname, port } = new URL(lab.url);
    const env = { KUBERNETES_SERVICE_HOST: hostname, KUBERNETES_SERVICE_PORT: port };
    for (const field of fields) env[field.name] = pod.metadata[field.valueFrom.fieldRef.fieldPath.split(".")[1]];
    const balancer = await listening(createServer((socket) => forward(socket, Number(port))));
    const text = (user) => kubeconfig({ ...cluster, server: `https://127.0.0.1:${balancer.port}` }, { token, ...user });
    return { env, balancer, text };
  }

  test("a manager reaches the cluster that it runs in without its balancer, as the Secret's user", async () => {
    const { env, balancer, text } = await installed("manager");
    const fleet = await newFleet();
    await fleet.apply(
      { apiVersion: "cluster.x-k8s.io/v1beta2", kind: "Cluster", metadata: { name: "demo" }, spec: { paused: false } },
      { apiVersion: "v1", kind: "Secret", metadata: { name: "demo-kubeconfig" }, stringData: { value: text() } },
    );
    fleet.manage({ env });
    const probe = async () => (await fleet.condition(Cluster, "demo", "RemoteConnectionProbe"))?.status;
    await expect.poll(probe).toBe("True");
    balancer.close();
    const lists = async () => (await lab.requestsBy("tenant")).filter(({ resource }) => resource === "nodes").length;
    const before = await lists();
    await expect.poll(async () => (await lists()) > before + 1 || (await probe()) !== "True").toBe(true);
    expect(await probe()).toBe("True");
  });

  test.for([
    ["another Pod has the manager's name", "namesake", { POD_UID: "another" }, {}],
    ["the Secret's user may not see the manager's Pod", "hidden", {}, { as: "zoe" }],
  ])("the address is kept if %s", async ([, name, other, user]) => {
    const { env, balancer, text } = await installed(name);
    const store = closedLater(await openTenantStore(text(user), { env: { ...env, ...other } }));
    expect(store.location).toContain(`:${balancer.port}`);
  });
});
