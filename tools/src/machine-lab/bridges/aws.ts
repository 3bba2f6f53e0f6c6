// moto's instances boot from their user data, and its network load balancers forward to their registered targets.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { DescribeImagesCommand, DescribeInstanceAttributeCommand, type Instance } from "@aws-sdk/client-ec2";
import { askMoto } from "../../aws/direct.ts";
import { startInstanceServices } from "../../aws/instance-services.ts";
import type { MotoLab } from "../../aws/moto.ts";
import { parseXml, select, textAt } from "../../aws/strict/xml.ts";
import { repositoryFolder } from "../../folders.ts";
import { BRIDGE_ADDRESS, type Files, noCloudSeed } from "../lab.ts";
import { type Bridge, mirror, type Records } from "./bridge.ts";

export interface AwsBridgeOptions {
  /** Machines run boothooks as early as image-builder's Ubuntu images do, and need one. */
  boothooksFirst?: boolean;
}

const boothooksFirstFiles = (): Files => ({
  "etc/cloud/cloud.cfg.d/99-order.cfg": "datasource_list: [BoothooksFirst]\n",
  "usr/lib/python3/dist-packages/cloudinit/sources/DataSourceBoothooksFirst.py": readFileSync(
    join(repositoryFolder, "tools/machine-lab/DataSourceBoothooksFirst.py"),
  ),
});

const environmentFile = (env: Record<string, string>): Files => ({
  "etc/systemd/system.conf.d/aws.conf": `[Manager]\nDefaultEnvironment=${Object.entries(env)
    .map((variable) => variable.join("="))
    .join(" ")}\n`,
});

async function describe({ ec2 }: MotoLab, { InstanceId, ImageId = "", PrivateDnsName, Placement }: Instance) {
  const { UserData } = await ec2.send(new DescribeInstanceAttributeCommand({ InstanceId, Attribute: "userData" }));
  const { Images } = await ec2.send(new DescribeImagesCommand({ ImageIds: [ImageId] }));
  const version = /v\d+\.\d+\.\d+/.exec(Images?.[0]?.Name ?? "")?.[0];
  if (!version) throw new Error(`The name of ${ImageId} has no version of Kubernetes`);
  const seed = noCloudSeed(Buffer.from(UserData?.Value ?? "", "base64"), {
    "instance-id": InstanceId,
    "local-hostname": PrivateDnsName,
    "availability-zone": Placement?.AvailabilityZone,
  });
  return { version, seed };
}

/** The lab's name server leads every balancer's name to the bridge, so listeners must differ in their ports. */
async function listeners({ url }: MotoLab): Promise<Records["balancers"]> {
  const list = async (action: string, path: string, params = {}) =>
    select(parseXml(await askMoto(url, "elbv2", action, params)), `${action}Result/${path}/member`);
  const found: Records["balancers"] = [];
  for (const balancer of await list("DescribeLoadBalancers", "LoadBalancers")) {
    const LoadBalancerArn = textAt(balancer, "LoadBalancerArn");
    for (const listener of await list("DescribeListeners", "Listeners", { LoadBalancerArn })) {
      const [port, TargetGroupArn] = [
        textAt(listener, "Port"),
        textAt(listener, "DefaultActions/member/TargetGroupArn"),
      ];
      const targets = await list("DescribeTargetHealth", "TargetHealthDescriptions", { TargetGroupArn });
      const members = targets.map((target) => `${textAt(target, "Target/Id")}:${textAt(target, "Target/Port")}`);
      found.push({ name: `listener-${port}`, endpoint: `${BRIDGE_ADDRESS}:${port}`, members });
    }
  }
  return found;
}

export async function bridgeAws(moto: MotoLab, { boothooksFirst }: AwsBridgeOptions = {}): Promise<Bridge> {
  const services = await startInstanceServices(moto, BRIDGE_ADDRESS);
  const files = boothooksFirst ? boothooksFirstFiles() : {};
  const machineOf = (instance: Instance) => async () => {
    const { version, seed } = await describe(moto, instance);
    return { version, files: { ...environmentFile(services.envOf(instance.AmiLaunchIndex)), ...files, ...seed } };
  };
  const bridge = mirror(async () => ({
    machines: new Map((await moto.instances()).map((instance) => [instance.InstanceId!, machineOf(instance)])),
    // A balancer may be deleted between two of these calls.
    balancers: await listeners(moto).catch(() => listeners(moto)),
  }));
  return { stop: () => bridge.stop().finally(services.stop) };
}
