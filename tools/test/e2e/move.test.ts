import { join } from "node:path";
import { needs, startKubernetes, startMoto, startStrictAws, startWire } from "@ironherd/tools";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { awsCluster, BRISK, instancesIn, playKubelets, providerIDOf } from "../support/aws.ts";
import { startManager } from "../support/manager.ts";
import { newUser } from "../support/user.ts";

const CAPI = "/apis/cluster.x-k8s.io/v1beta2/namespaces";
const INFRA = "/apis/infrastructure.cluster.x-k8s.io/v1beta2/namespaces";

const itemsAt = async (lab, path) => (await lab.request("GET", path)).body.items;

/** What must be the same on whichever side has the pool. */
async function poolAt(lab, namespace) {
  const [machines, parts] = await Promise.all([
    itemsAt(lab, `${CAPI}/${namespace}/machines`),
    itemsAt(lab, `${INFRA}/${namespace}/awsmachines`),
  ]);
  const owners = new Map(machines.map(({ metadata }) => [metadata.uid, metadata.name]));
  return parts.map(({ metadata, spec, status }) => ({
    machine: owners.get(metadata.ownerReferences[0].uid),
    providerID: spec.providerID,
    identity: metadata.annotations["ironherd.io/identity"],
    finalizers: metadata.finalizers,
    ready: status?.ready,
  }));
}

async function wireTo(lab) {
  const wire = await startWire(Number(new URL(lab.url).port));
  onTestFinished(() => wire.stop());
  const kubeconfig = lab.kubeconfigFor("admin").replace(lab.url, `https://127.0.0.1:${wire.port}`);
  return Object.assign(wire, { kubeconfig });
}

needs("kubernetes", "moto")("moving a pool of EC2 instances", () => {
  let moto, aws, a, b;
  beforeAll(async () => {
    [moto, a, b] = await Promise.all([startMoto(), startKubernetes(), startKubernetes()]);
    aws = await startStrictAws(moto);
  });
  afterAll(() => Promise.all([aws?.stop(), moto?.stop(), a?.stop(), b?.stop()]));

  const cloudWrites = () => aws.calls.map(({ action }) => action).filter((action) => !/^(Describe|Get)/.test(action));
  const liveIDs = async (network) => (await instancesIn(moto, network)).map(providerIDOf).sort();

  const installed = new Map();

  async function operator(namespace, labs) {
    const user = newUser({ env: { ...aws.env, ...BRISK }, flags: ["-n", namespace] });
    for (const lab of labs)
      if (!installed.has(lab))
        installed.set(lab, user.ironherd("install", "--crds-only", "--kubeconfig", lab.kubeconfig));
    await Promise.all(installed.values());
    return user;
  }

  test("the pivot: from a laptop into the cluster itself, and out again to be deleted", async () => {
    const user = await operator("pivot", [b]);
    const network = await moto.createNetwork();
    const laptop = join(user.home, "laptop");
    const manifest = awsCluster({
      name: "self",
      namespace: "pivot",
      network,
      replicas: 2,
      kubeconfig: b.kubeconfigFor("admin"),
    });
    const file = user.save("self.yaml", Object.values(manifest));
    playKubelets({ moto, aws, network, workload: b });
    await user.ironherd("up", "-f", file, "--state", laptop);
    const launched = await liveIDs(network);

    const { stderr } = await user.ironherd("move", "--state", laptop, "--to-kubeconfig", b.kubeconfig);
    expect(stderr).toMatch(
      /warning: no manager runs at the target[^]*warning: AWSCluster pivot\/self takes AWS credentials/,
    );
    expect(await user.run(["up", "-f", file, "--state", laptop])).toMatchObject({
      code: 2,
      stderr: expect.stringContaining(`has moved to the cluster at ${b.url}`),
    });

    const manager = await startManager(b, user);
    await b.kubectl(["scale", "-n", "pivot", "machinedeployment/self-workers", "--replicas=3"]);
    const phases = async () => (await itemsAt(b, `${CAPI}/pivot/machines`)).map(({ status }) => status?.phase);
    await expect.poll(phases, { interval: 200 }).toEqual(["Running", "Running", "Running"]);
    expect(await liveIDs(network)).toEqual(expect.arrayContaining(launched));
    expect(await liveIDs(network)).toHaveLength(3);

    await user.ironherd("move", "--kubeconfig", b.kubeconfig, "--to-state", laptop);
    expect(await poolAt(b, "pivot")).toEqual([]);
    await user.ironherd("delete", "cluster", "self", "--yes", "--state", laptop);
    expect(await liveIDs(network)).toEqual([]);
    await manager.kill("SIGTERM");
  });

  /** A pool at `a`, with a manager on each side. */
  async function fleet(namespace, replicas) {
    const user = await operator(namespace, [a, b]);
    const network = await moto.createNetwork();
    const managers = await Promise.all([a, b].map((lab) => startManager(lab, user)));
    const manifest = awsCluster({ name: namespace, namespace, network, replicas });
    await user.ironherd(
      "up",
      "-f",
      user.save("pool.yaml", Object.values(manifest)),
      "--kubeconfig",
      a.kubeconfig,
      "--no-wait",
    );
    const readyAt = async (lab) => (await poolAt(lab, namespace)).filter(({ ready }) => ready).length;
    await expect.poll(() => readyAt(a), { interval: 1_000, timeout: 200_000 }).toBe(replicas);
    const [pool, writes] = [await poolAt(a, namespace), cloudWrites()];

    const stillPaused = async () =>
      (await itemsAt(b, `${INFRA}/${namespace}/awsmachines`)).some(({ status }) =>
        status.conditions.some(({ reason }) => reason === "Paused"),
      );
    async function expectArrived() {
      await expect.poll(stillPaused, { interval: 500 }).toBe(false);
      expect([await poolAt(a, namespace), await poolAt(b, namespace), cloudWrites()]).toEqual([[], pool, writes]);
    }
    async function stopManagers() {
      for (const manager of managers)
        expect((await manager.kill("SIGTERM")).stderr).not.toMatch(/"level":"error"|canary/);
    }
    return { user, network, readyAt, expectArrived, stopManagers };
  }

  const many = process.env.IRONHERD_FULL ? 100 : 25;

  test(`${many} Machines change managers with no write to the cloud, and then scale at the target`, async () => {
    const { user, network, readyAt, expectArrived, stopManagers } = await fleet("big", many);
    await user.ironherd("move", "--kubeconfig", a.kubeconfig, "--to-kubeconfig", b.kubeconfig);
    await expectArrived();

    await b.kubectl(["scale", "-n", "big", "machinedeployment/big-workers", `--replicas=${many + 2}`]);
    await expect.poll(() => readyAt(b), { interval: 500 }).toBe(many + 2);
    expect((await poolAt(b, "big")).map(({ providerID }) => providerID).sort()).toEqual(await liveIDs(network));
    await stopManagers();
  }, 400_000);

  test("a move outlives a target that goes away, and kill -9 before and after the commit", async () => {
    const { user, expectArrived, stopManagers } = await fleet("shaky", 5);
    const [source, target] = [await wireTo(a), await wireTo(b)];
    const command = [
      "move",
      "--kubeconfig",
      user.save("a", source.kubeconfig),
      "--to-kubeconfig",
      user.save("b", target.kubeconfig),
    ];
    async function disturb(wire, step, fate) {
      const moving = user.start(command);
      wire.fate = () => (moving.output.stderr.includes(step) ? fate : "pass");
      await expect.poll(wire.fate).toBe(fate);
      const ended = await (fate === "cut" ? moving.ended : moving.kill("SIGKILL"));
      wire.fate = () => "pass";
      const clusters = await Promise.all([a, b].map((lab) => itemsAt(lab, `${CAPI}/shaky/clusters`)));
      expect(clusters.flat().map(({ spec }) => spec.paused)).toEqual([true, true]);
      return ended;
    }
    expect(await disturb(target, "Copying", "cut")).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/cannot reach[^]*Nothing is lost/),
    });
    await disturb(target, "Copying", "stall");
    await disturb(source, "Releasing", "stall");
    expect(await user.run([...command, "--abort"])).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("past the point of undoing"),
    });

    // From another computer, which reaches both by other addresses.
    await newUser().ironherd("move", "-n", "shaky", "--kubeconfig", a.kubeconfig, "--to-kubeconfig", b.kubeconfig);
    await expectArrived();
    await stopManagers();
  });
});

test.each([
  [[], "say where to"],
  [["--to-state", "b", "--to-directory", "c"], "cannot be used with"],
  [["--to-state", "b", "--to-kubeconfig", "c"], "cannot be used with"],
  [["--to-kubeconfig", "nowhere"], '--to-kubeconfig names "nowhere", which does not exist'],
  [["--to-state", "b", "--activate"], "--activate goes with --from-directory"],
  [["--from-directory", "nowhere"], "nowhere does not exist"],
])("move %j is bad usage", async (flags, message) => {
  expect(await newUser().run(["move", ...flags])).toMatchObject({ code: 2, stderr: expect.stringContaining(message) });
});
