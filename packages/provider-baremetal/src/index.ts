import { defineProvider } from "@ironherd/core/provider";
import { Metal3DataTemplate } from "./api/data-template.ts";
import { Metal3Data, Metal3DataClaim } from "./api/data.ts";
import { BareMetalHost } from "./api/host.ts";
import { IPAddress, IPClaim, IPPool } from "./api/ip-pool.ts";
import { Metal3Cluster, Metal3Machine, Metal3MachineTemplate } from "./api/machine.ts";
import { Metal3Remediation, Metal3RemediationTemplate } from "./api/remediation.ts";
import { connectCluster } from "./cluster.ts";
import { doctor } from "./doctor.ts";
import { claimController } from "./hosts/claim-controller.ts";
import { hostController } from "./hosts/controller.ts";
import { repairController } from "./hosts/repair.ts";
import { ipClaimController, ipPoolController } from "./ipam/controllers.ts";
import { ipamHooks } from "./ipam/hooks.ts";
import { connect, list } from "./machines/actuator.ts";
import { capacityController } from "./machines/capacity.ts";
import { machineHooks } from "./machines/hooks.ts";
import { recognizesNode } from "./machines/nodes.ts";
import { move } from "./move.ts";
import { platform } from "./platform.ts";

const kinds = [
  BareMetalHost,
  Metal3Cluster,
  Metal3Machine,
  Metal3MachineTemplate,
  Metal3DataTemplate,
  Metal3Data,
  Metal3DataClaim,
  Metal3Remediation,
  Metal3RemediationTemplate,
  IPPool,
  IPClaim,
  IPAddress,
];

export {
  BareMetalHost,
  IPAddress,
  IPClaim,
  IPPool,
  Metal3Cluster,
  Metal3DataTemplate,
  Metal3Machine,
  Metal3MachineTemplate,
};

export default defineProvider({
  name: "baremetal",
  description: "Physical servers, by Redfish, IPMI or Metal3's operator.",
  kinds,
  replaces: [
    { name: "metal3", type: "InfrastructureProvider", version: "v1.14.0", lease: "controller-leader-election-capm3" },
  ],
  interceptsWrites: true,
  templates: { default: new URL("../templates/default.yaml", import.meta.url) },
  cluster: { kind: Metal3Cluster, connect: connectCluster, plan: () => [] },
  machine: { kind: Metal3Machine, inPlaceFields: [], connect, list, recognizesNode },
  hooks: [...machineHooks, ...ipamHooks],
  move,
  platform,
  doctor,
  controllers: (manager) => [
    hostController(manager),
    claimController(),
    capacityController(),
    repairController(),
    ipPoolController(),
    ipClaimController(),
  ],
});
