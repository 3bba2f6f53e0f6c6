import { setTimeout as pause } from "node:timers/promises";
import { expect, onTestFinished } from "vitest";
import { bootstrapDataBehind, providerIDOf } from "./aws.ts";
import { playServers } from "./control-plane.ts";

/**
 * Boots each instance from what its user data leads to: an etcd member on the control plane, and a Node.
 * `boot` does so for an instance that was launched past the proxy.
 */
export function playMachines({ moto, aws, lab }) {
  const booted = new Set();
  let [servers, playing] = [[], true];
  const sent = (wanted) => aws.calls.filter(({ action }) => action === wanted).map(({ params }) => params);

  async function boot(name, providerID, userData) {
    booted.add(name);
    if (userData.includes("/etcd/ca.key")) return void servers.push({ name, providerID, userData });
    const status = { conditions: [{ type: "Ready", status: "True" }] };
    await lab.request("POST", "/api/v1/nodes", { metadata: { name }, spec: { providerID }, status });
  }

  const tokens = new Set();
  async function bootLaunched(instance) {
    const token = instance.ClientToken;
    const launch = sent("RunInstances").find((params) => params.get("ClientToken") === token);
    if (!launch || booted.has(instance.InstanceId)) return;
    const stub = atob(launch.get("UserData"));
    expect(stub).not.toMatch(/PRIVATE KEY|kubeadm/);
    await boot(
      instance.InstanceId,
      providerIDOf(instance),
      await bootstrapDataBehind(moto, stub, instance.AmiLaunchIndex),
    );
    tokens.add(token);
  }

  /** A group launches its instances itself, from the newest version of its launch template. */
  async function bootPooled(instance) {
    if (booted.has(instance.InstanceId) || !instance.Tags.some(({ Key }) => Key === "aws:autoscaling:groupName"))
      return;
    const template = [...sent("CreateLaunchTemplate"), ...sent("CreateLaunchTemplateVersion")].at(-1);
    const userData = atob(template.get("LaunchTemplateData.UserData"));
    expect(userData).toContain("kubeadm join");
    await boot(instance.InstanceId, providerIDOf(instance), userData);
  }

  let groupCalls = 0;
  const ended = (async () => {
    for (; playing; await pause(100)) {
      const terminated = sent("TerminateInstances").flatMap((params) => [...params.values()]);
      servers = servers.filter(({ name }) => !terminated.includes(name));
      // Listing is what costs moto the most.
      const isAwaited = sent("RunInstances").some((params) => !tokens.has(params.get("ClientToken")));
      const { length } = aws.calls.filter(({ service }) => service === "autoscaling");
      for (const instance of isAwaited || length > groupCalls ? await moto.instances() : []) {
        await bootLaunched(instance);
        await bootPooled(instance);
      }
      groupCalls = length;
    }
  })();
  const controlPlane = playServers({ instances: () => servers }, lab);
  onTestFinished(async () => {
    playing = false;
    await Promise.all([ended, controlPlane.stop()]);
    await lab.request("DELETE", "/api/v1/nodes");
    await lab.request("DELETE", "/api/v1/namespaces/kube-system/configmaps/kubeadm-config");
  });
  return { ...controlPlane, boot };
}
