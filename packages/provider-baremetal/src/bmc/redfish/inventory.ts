import { isIP } from "node:net";
import { macAddress } from "../../api/fields.ts";
import type { Hardware } from "../../api/host.ts";
import type { RedfishClient } from "./client.ts";
import { EthernetInterface, Processor, type System } from "./resources.ts";

const ARCHITECTURES = new Map([
  ["x86-64", "x86_64"],
  ["ARM-A64", "aarch64"],
]);

/** It goes into an object, whose size a BMC must not decide. */
const brief = (text: string | undefined) => text?.trim().slice(0, 253) || undefined;
const whole = (value: number | undefined) => (value && value > 0 && value < 2 ** 31 ? Math.floor(value) : undefined);

export async function readInventory(client: RedfishClient, system: System): Promise<Hardware> {
  const processors = (await client.members(Processor, system.Processors)).filter(
    ({ ProcessorType = "CPU", Status }) => ProcessorType === "CPU" && Status?.State !== "Absent",
  );
  const threads = processors.reduce((total, { TotalThreads = 0 }) => total + TotalThreads, 0);
  const nics = (await client.members(EthernetInterface, system.EthernetInterfaces)).map((nic) => ({
    name: brief(nic.Id),
    mac: macAddress.safeParse(nic.MACAddress?.toLowerCase().replaceAll("-", ":")).data,
    ip: nic.IPv4Addresses?.map(({ Address }) => Address).find((ip = "") => isIP(ip) === 4 && ip !== "0.0.0.0"),
  }));
  return {
    hostname: brief(system.HostName),
    cpu: {
      arch: ARCHITECTURES.get(processors[0]?.InstructionSet ?? ""),
      count: whole(system.ProcessorSummary?.LogicalProcessorCount || threads),
      model: brief(system.ProcessorSummary?.Model),
    },
    ramMebibytes: whole((system.MemorySummary?.TotalSystemMemoryGiB ?? 0) * 1_024),
    nics,
    systemVendor: {
      manufacturer: brief(system.Manufacturer),
      productName: brief(system.Model),
      serialNumber: brief(system.SerialNumber),
    },
  };
}
