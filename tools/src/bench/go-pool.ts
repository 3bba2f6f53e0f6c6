// The pool of 100 under Cluster API's own manager and its AWS provider.

import type { MotoLab } from "../aws/moto.ts";
import { startStrictAws } from "../aws/strict/proxy.ts";
import { eventually } from "../eventually.ts";
import { type GoProvider, obstacleToGoManagers, prepareGoManagers } from "../go-controllers/managers.ts";
import { isWrite } from "../kubernetes/audit.ts";
import type { Sandbox } from "../process/sandbox.ts";
import type { PoolCost } from "./figures.ts";
import { ec2, INFRA, poolIn } from "./fleets.ts";
import { type Cost, launch } from "./program.ts";
import { Site } from "./site.ts";

const PROVIDERS: GoProvider[] = ["cluster-api", "infrastructure-aws"];

export const obstacleToGoPool = () => obstacleToGoManagers(PROVIDERS);

/** `site` must be bare. */
export async function goPool(site: Site, moto: MotoLab, sandbox: Sandbox, replicas: number): Promise<PoolCost> {
  const [aws, network] = await Promise.all([startStrictAws(moto, { rateLimits: true }), moto.createNetwork()]);
  const commands = await prepareGoManagers(site.lab, sandbox, PROVIDERS, site.kubeconfig);
  const since = await site.auditFromNow();
  const endpoints = ["ec2", "sts", "elasticloadbalancing", "secretsmanager", "ssm", "s3"].map(
    (id) => `${id}=${aws.url}`,
  );
  const managers = Object.entries(commands).map(([name, command]) => {
    const flags = name.startsWith("capa") ? [`--service-endpoints=us-east-1:${endpoints.join()}`] : [];
    return launch([...command, ...flags], site.home, aws.env);
  });
  try {
    const items = [{ apiVersion: "v1", kind: "Namespace", metadata: { name: "go" } }, ...poolIn("go", ec2(network), 0)];
    // The webhooks refuse it until the managers have started.
    await eventually("the Go managers to accept the pool", () =>
      site.lab.kubectl(
        ["apply", "--validate=false", "-f", "-"],
        JSON.stringify({ apiVersion: "v1", kind: "List", items }),
      ),
    );
    await site.must("PATCH", `/apis/${INFRA}/v1beta2/namespaces/go/awsclusters/demo/status`, {
      status: { ready: true },
    });
    const { seconds } = await site.provision("go", replicas);
    const costs = managers.map((manager) => manager.cost());
    const sum = (field: keyof Cost) => costs.reduce((total, cost) => total + cost[field], 0);
    const [calls, writes] = [aws.calls.length, (await since()).filter(isWrite).length];
    return {
      seconds,
      cpuSeconds: sum("cpuSeconds"),
      peakMiB: sum("peakMiB"),
      calls: calls / replicas,
      writes: writes / replicas,
    };
  } finally {
    await Promise.all([...managers.map((manager) => manager.stop()), aws.stop()]);
  }
}
