import { startKubernetes, startMoto, startStrictAws } from "@ironherd/tools";
import { afterAll, beforeAll, onTestFinished } from "vitest";
import { awsCluster, BRISK, instancesIn, launchesOf, playKubelets, providerIDOf } from "./aws.ts";
import { startManager } from "./manager.ts";
import { newUser } from "./user.ts";

/**
 * A management cluster, a workload cluster and moto for one file. The result gives each test a cluster
 * called "demo" in a namespace and a network of its own.
 */
export function sharedSite() {
  let management, workload, moto;
  let installed;
  let serial = 0;
  beforeAll(
    async () =>
      void ([management, workload, moto] = await Promise.all([startKubernetes(), startKubernetes(), startMoto()])),
  );
  afterAll(() => Promise.all([management?.stop(), workload?.stop(), moto?.stop()]));

  return async ({ replicas, embedded = false, env = BRISK }) => {
    const namespace = `test-${++serial}`;
    const [aws, network] = await Promise.all([startStrictAws(moto), moto.createNetwork()]);
    onTestFinished(() => aws.stop());
    const user = newUser({ env: { ...aws.env, ...env }, flags: ["--namespace", namespace] });
    if (!embedded) {
      user.environment.KUBECONFIG = user.save("kubeconfig", management.kubeconfigFor("manager"));
      await (installed ??= user.ironherd("install", "--crds-only"));
    }
    const manifest = awsCluster({
      name: "demo",
      namespace,
      network,
      replicas,
      kubeconfig: workload.kubeconfigFor("tenant"),
    });
    const path = (plural) => `/apis/cluster.x-k8s.io/v1beta2/namespaces/${namespace}/${plural}`;

    /** What a killed manager's lease would make the next one wait for. */
    const expireLease = () =>
      management.request("DELETE", "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/ironherd");
    await expireLease();

    return {
      management,
      workload,
      moto,
      aws,
      network,
      user,
      namespace,
      manifest,
      path,
      expireLease,
      up: (...flags) => ["up", "-f", user.save("demo.yaml", Object.values(manifest)), ...flags],
      machines: async () =>
        embedded ? user.list("machines") : (await management.request("GET", path("machines"))).body.items,
      instances: async () => (await instancesIn(moto, network)).map(providerIDOf).sort(),
      launches: () => launchesOf(aws).length,
      playKubelets: () => playKubelets({ moto, aws, network, workload }),
      startManager: (...flags) => startManager(management, user, flags),
    };
  };
}
