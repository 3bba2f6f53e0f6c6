// The simulator's resources, after DMTF's schemas, and the ways in which firmware differs in them.

import { createHash } from "node:crypto";
import type { BootFields } from "./firmware.ts";
import { type Drive, Refusal, type Server } from "./server.ts";

export interface Dialect {
  /** Gives every resource but the root a path that cannot be guessed. */
  opaquePaths?: boolean;
  resetTypes?: string[];
  /** Lists them in an ActionInfo resource, and not in the action. */
  actionInfo?: boolean;
  /** Keeps virtual media under the system, and not under its manager. */
  mediaOnSystem?: boolean;
  /** Has media inserted with a PATCH, and not with an action. */
  mediaByPatch?: boolean;
  /** Has basic authentication only. */
  noSessions?: boolean;
  /** Lists this many members on each page of a collection. */
  pageSize?: number;
}

export type Body = Record<string, unknown>;

export interface Resource {
  get?: () => Body;
  patch?: (body: Body) => void;
  post?: (body: Body) => void;
}

export const ROOT = "/redfish/v1";
const RESET_TYPES = ["On", "ForceOff", "GracefulShutdown", "GracefulRestart", "ForceRestart", "PushPowerButton"];
const Status = { State: "Enabled", Health: "OK" };

function assertAmong(allowed: string[] | undefined, name: string, value: unknown): string {
  if (typeof value === "string" && allowed?.includes(value)) return value;
  throw new Refusal(400, `The value ${JSON.stringify(value)} for ${name} is not in the list of acceptable values.`);
}

const bootValuesOf = ({ firmware }: Server): Record<string, string[]> => ({
  BootSourceOverrideTarget: ["None", "Pxe", "Cd", "Hdd", ...(firmware.listsUsbCd ? ["UsbCd"] : [])],
  BootSourceOverrideEnabled: ["Disabled", "Once", "Continuous"],
  BootSourceOverrideMode: ["Legacy", "UEFI"],
});

function bootFieldsIn({ Boot = {}, ...others }: Body, server: Server): BootFields {
  for (const name of Object.keys(others)) throw new Refusal(400, `The property ${name} is read-only.`);
  for (const [name, value] of Object.entries(Boot as Body)) assertAmong(bootValuesOf(server)[name], name, value);
  return Boot as BootFields;
}

/** An iDRAC's job fails on whitespace between the elements. */
function importConfiguration(server: Server, manager: string, { ImportBuffer: xml, ShareParameters }: Body): void {
  const text = ShareParameters && typeof xml === "string" && !/>\s|\s</.test(xml) ? xml : "";
  if (!text.startsWith(`<SystemConfiguration><Component FQDD="${manager}">`))
    throw new Refusal(400, "The configuration cannot be imported.");
  const attribute = (name: string) => new RegExp(`<Attribute Name="ServerBoot\\.1#${name}">(.*?)</`).exec(text)?.[1];
  const once = assertAmong(["Enabled", "Disabled"], "BootOnce", attribute("BootOnce")) === "Enabled";
  server.setOverride({
    BootSourceOverrideTarget: assertAmong(["VCD-DVD"], "FirstBootDevice", attribute("FirstBootDevice")),
    BootSourceOverrideEnabled: once ? "Once" : "Continuous",
  });
}

export class Tree {
  readonly resources = new Map<string, Resource>();
  readonly #dialect: Dialect;

  constructor(servers: readonly Server[], dialect: Dialect) {
    this.#dialect = dialect;
    const sessions = !dialect.noSessions && {
      SessionService: this.#add("SessionService", "SessionService.v1_1_8", () => ({
        ServiceEnabled: true,
        SessionTimeout: 1_800,
        Sessions: this.#link("SessionService/Sessions"),
      })),
      Links: { Sessions: this.#collection("SessionService/Sessions", "Session", []) },
    };
    const root = {
      ...this.#identity("", "ServiceRoot.v1_5_0"),
      Id: "RootService",
      RedfishVersion: "1.6.0",
      UUID: "5f0e3c1a-7b52-4d19-9c64-0a8e2d7b3f41",
      Systems: this.#collection(
        "Systems",
        "ComputerSystem",
        servers.map((server) => this.#system(server)),
      ),
      Managers: this.#collection(
        "Managers",
        "Manager",
        servers.map((server) => this.#manager(server)),
      ),
      ...sessions,
      ...servers[0]?.firmware.root,
    };
    this.resources.set("/redfish", { get: () => ({ v1: `${ROOT}/` }) });
    this.resources.set(ROOT, { get: () => root });
  }

  /** Where the resource is that DMTF's examples would have at this path. */
  pathOf(usual: string): string {
    const opaque = usual && this.#dialect.opaquePaths;
    return `${ROOT}/${opaque ? `r/${createHash("sha1").update(usual).digest("hex").slice(0, 12)}` : usual}`;
  }

  #link(usual: string) {
    return { "@odata.id": this.pathOf(usual) };
  }

  #identity(usual: string, schema: string) {
    const [type] = schema.split(".");
    return { ...this.#link(usual), "@odata.type": `#${schema}.${type}`, Id: usual.split("/").at(-1), Name: type };
  }

  #add(usual: string, schema: string, fields: () => Body, patch?: Resource["patch"]) {
    this.resources.set(this.pathOf(usual), { get: () => ({ ...this.#identity(usual, schema), ...fields() }), patch });
    return this.#link(usual);
  }

  #action(usual: string, post: Resource["post"]) {
    this.resources.set(this.pathOf(usual), { post });
    return { target: this.pathOf(usual) };
  }

  #collection(usual: string, type: string, members: object[]) {
    const { pageSize = 1_000 } = this.#dialect;
    const pageAt = (skip: number) => `${this.pathOf(usual)}${skip > 0 ? `?$skip=${skip}` : ""}`;
    for (let skip = 0; skip === 0 || skip < members.length; skip += pageSize) {
      const page = {
        ...this.#identity(usual, `${type}Collection`),
        Id: undefined,
        Members: members.slice(skip, skip + pageSize),
        "Members@odata.count": members.length,
        "Members@odata.nextLink": skip + pageSize < members.length ? pageAt(skip + pageSize) : undefined,
      };
      this.resources.set(pageAt(skip), { get: () => page });
    }
    return this.#link(usual);
  }

  #system(server: Server) {
    const at = `Systems/${server.id}`;
    const fixed = {
      SystemType: "Physical",
      Manufacturer: "Ironherd",
      Model: "Simulated server",
      ...server.firmware.system,
      "@Redfish.Settings": this.#settings(at, server),
      SerialNumber: `SIM${server.index}`,
      UUID: `00000000-0000-4000-8000-${String(server.index).padStart(12, "0")}`,
      HostName: null,
      Status,
      ...this.#hardware(at, server),
      VirtualMedia: this.#dialect.mediaOnSystem ? this.#drives(at, server) : undefined,
      Links: { ManagedBy: [this.#link(`Managers/bmc-${server.id}`)] },
      Actions: { "#ComputerSystem.Reset": this.#reset(at, server) },
    };
    const fields = () => ({
      ...fixed,
      PowerState: server.power,
      Boot: {
        ...server.override,
        "BootSourceOverrideTarget@Redfish.AllowableValues": bootValuesOf(server).BootSourceOverrideTarget,
      },
      ProcessorSummary: { Count: 2, Model: "Simulated CPU" },
      MemorySummary: { TotalSystemMemoryGiB: server.memoryGiB },
    });
    return this.#add(at, "ComputerSystem.v1_13_0", fields, (body) => server.setOverride(bootFieldsIn(body, server)));
  }

  #settings(at: string, server: Server) {
    const { pending } = server.firmware;
    if (!pending) return undefined;
    const fields = () => {
      const next: BootFields = { ...server.override, ...server.pending };
      return { Boot: Object.fromEntries(pending.map((name) => [name, next[name]])) };
    };
    const SettingsObject = this.#add(`${at}/Settings`, "ComputerSystem.v1_13_0", fields, (body) => {
      for (const [name, value] of Object.entries(bootFieldsIn(body, server)))
        server.pending[assertAmong(pending, "a setting", name)] = value;
    });
    return { "@odata.type": "#Settings.v1_2_2.Settings", SettingsObject };
  }

  #reset(at: string, server: Server) {
    const { resetTypes = RESET_TYPES, actionInfo } = this.#dialect;
    const action = this.#action(`${at}/Actions/ComputerSystem.Reset`, ({ ResetType }) =>
      server.reset(assertAmong(resetTypes, "ResetType", ResetType)),
    );
    if (!actionInfo) return { ...action, "ResetType@Redfish.AllowableValues": resetTypes };
    const Parameters = [{ Name: "ResetType", Required: true, DataType: "String", AllowableValues: resetTypes }];
    const info = this.#add(`${at}/ResetActionInfo`, "ActionInfo.v1_1_2", () => ({ Parameters }));
    return { ...action, "@Redfish.ActionInfo": info["@odata.id"] };
  }

  #hardware(at: string, server: Server) {
    const processor = (id: string) =>
      this.#add(`${at}/Processors/${id}`, "Processor.v1_3_0", () => ({
        ProcessorType: id.slice(0, 3),
        ProcessorArchitecture: "x86",
        InstructionSet: "x86-64",
        TotalThreads: server.cpus / 2,
        Status,
      }));
    const nic = this.#add(`${at}/EthernetInterfaces/eno1`, "EthernetInterface.v1_4_0", () => ({
      MACAddress: server.mac,
      IPv4Addresses: [{ Address: `192.0.2.${server.index + 1}` }],
      Status,
    }));
    return {
      Processors: this.#collection(`${at}/Processors`, "Processor", ["CPU1", "CPU2", "GPU1"].map(processor)),
      EthernetInterfaces: this.#collection(`${at}/EthernetInterfaces`, "EthernetInterface", [nic]),
    };
  }

  #manager(server: Server) {
    const at = `Managers/bmc-${server.id}`;
    const { manager, imports } = server.firmware;
    const Oem = imports && {
      "OemManager.v1_0_0#OemManager.ImportSystemConfiguration": this.#action(
        `${at}/Actions/Oem/EID_674_Manager.ImportSystemConfiguration`,
        (body) => importConfiguration(server, `bmc-${server.id}`, body),
      ),
    };
    const fields = {
      ManagerType: "BMC",
      FirmwareVersion: "1.0",
      ...manager,
      Actions: Oem && { Oem },
      Status,
      VirtualMedia: this.#dialect.mediaOnSystem ? undefined : this.#drives(at, server),
      Links: { ManagerForServers: [this.#link(`Systems/${server.id}`)] },
    };
    return this.#add(at, "Manager.v1_5_0", () => fields);
  }

  #drives(owner: string, server: Server) {
    const drives = server.drives.map((drive) => this.#drive(`${owner}/VirtualMedia/${drive.id}`, server, drive));
    return this.#collection(`${owner}/VirtualMedia`, "VirtualMedia", drives);
  }

  #drive(at: string, server: Server, drive: Drive) {
    const { mediaByPatch } = this.#dialect;
    const { insertNeeds = {}, showsEjected } = server.firmware;
    function insert(body: Body): void {
      if (typeof drive.reserved === "number") throw new Refusal(drive.reserved, "The drive is for the console.");
      const [missing] = Object.entries(insertNeeds).find(([name, value]) => body[name] !== value) ?? [];
      if (missing)
        throw new Refusal(400, `The action requires the parameter ${missing}.`, "Base.1.5.ActionParameterMissing", [
          `#/${missing}`,
        ]);
      server.insert(drive, body.Image);
    }
    const eject = () => server.eject(drive);
    const Actions =
      mediaByPatch || drive.reserved === "noAction"
        ? undefined
        : {
            "#VirtualMedia.InsertMedia": this.#action(`${at}/Actions/VirtualMedia.InsertMedia`, insert),
            "#VirtualMedia.EjectMedia": this.#action(`${at}/Actions/VirtualMedia.EjectMedia`, eject),
          };
    function fields(): Body {
      const Image = drive.image ?? (showsEjected ? drive.ejected : undefined) ?? null;
      drive.ejected = undefined;
      const ConnectedVia = Image ? "URI" : "NotConnected";
      return { MediaTypes: drive.types, Image, Inserted: Image !== null, WriteProtected: true, ConnectedVia, Actions };
    }
    const patch = (body: Body) => (body.Image === null ? eject() : insert(body));
    return this.#add(at, "VirtualMedia.v1_3_0", fields, mediaByPatch ? patch : undefined);
  }
}
