// How vendors' BMCs differ in booting, as the workarounds in sushy and Ironic describe it. None was taken from a real BMC.

export type BootFields = Record<string, string>;

export interface DriveModel {
  id?: string;
  types: string[];
  /** It is for the remote console, and answers an insert with this status. With "noAction" it offers none. */
  reserved?: 400 | 405 | "noAction";
  /** It takes an image, and the server never boots from it. */
  unbootable?: boolean;
}

/** An error that passes when the request has been made a few times. */
export interface Busy {
  status: number;
  id: string;
  onlyForInserts?: boolean;
}

export interface Firmware {
  /** Fields of the service root, the system and the manager. */
  root?: { Vendor: string };
  system?: { Manufacturer: string; Model?: string };
  manager?: { Model: string; FirmwareVersion: string };
  /** The boot target that leads to virtual media, "Cd" unless set. Any other CD is the empty physical drive. */
  virtualCd?: "UsbCd" | "VCD-DVD";
  listsUsbCd?: boolean;
  /** Has Dell's action that imports a configuration. */
  imports?: boolean;
  /** Boot fields that can be written only in the settings resource, and take effect at the next start. */
  pending?: string[];
  /** Why it refuses an override, if it does. */
  refuses?(this: void, asked: BootFields, present: BootFields): string | false;
  /** A new boot target puts the mode back to Legacy, and is not enabled unless the same request says so. */
  targetResets?: boolean;
  drives?: DriveModel[];
  /** Parameters without which an insert is refused, one at a time. */
  insertNeeds?: Record<string, unknown>;
  /** Shows an image once more after its eject. */
  showsEjected?: boolean;
  busyAfterEject?: Busy;
  busyAfterPowerOff?: Busy;
}

const OPTICAL = ["CD", "DVD"];
const DELL = { root: { Vendor: "Dell" }, system: { Manufacturer: "Dell Inc." } };
const SUPERMICRO = { listsUsbCd: true, targetResets: true };

const needsEveryField = (asked: BootFields) => Object.keys(asked).length < 3 && "A boot property is missing.";

export const VENDORS = {
  "Supermicro X12": { ...SUPERMICRO, system: { Manufacturer: "Supermicro", Model: "SYS-120U" }, virtualCd: "UsbCd" },
  "Supermicro ARS-111GL-NHR": { ...SUPERMICRO, system: { Manufacturer: "Supermicro", Model: "ARS-111GL-NHR" } },
  "iDRAC 9, firmware 5": {
    ...DELL,
    manager: { Model: "14G Monolithic", FirmwareVersion: "5.10.50.00" },
    virtualCd: "VCD-DVD",
    imports: true,
    showsEjected: true,
    busyAfterEject: { status: 500, id: "Base.1.8.InternalError", onlyForInserts: true },
  },
  "iDRAC 9, firmware 7": {
    ...DELL,
    manager: { Model: "15G Monolithic", FirmwareVersion: "7.00.00.00" },
    pending: ["BootSourceOverrideMode"],
    busyAfterPowerOff: { status: 500, id: "IDRAC.2.7.SYS518" },
  },
  "iDRAC 10": {
    ...DELL,
    manager: { Model: "17G Monolithic", FirmwareVersion: "1.20.25.00" },
    virtualCd: "VCD-DVD",
    imports: true,
    drives: [
      { id: "2", types: OPTICAL, unbootable: true },
      { id: "1", types: OPTICAL },
    ],
  },
  "iDRAC without the import action": {
    ...DELL,
    manager: { Model: "13G Monolithic", FirmwareVersion: "2.40.40.40" },
    virtualCd: "VCD-DVD",
  },
  "iLO, not ready": { busyAfterEject: { status: 400, id: "iLO.2.15.InvalidOperationForSystemState" } },
  "iLO, in its self-test": { busyAfterPowerOff: { status: 400, id: "iLO.2.15.UnableToModifyDuringSystemPOST" } },
  AMI: { root: { Vendor: "AMI" }, refuses: needsEveryField },
  "ASRock Rack": { system: { Manufacturer: "ASRockRack" }, refuses: needsEveryField },
  Nokia: {
    pending: ["BootSourceOverrideTarget", "BootSourceOverrideEnabled", "BootSourceOverrideMode"],
    insertNeeds: { TransferProtocolType: "HTTP" },
  },
  "NVIDIA DGX": {
    insertNeeds: { TransferProtocolType: "HTTP", TransferMethod: "Stream", UserName: "none", Password: "none" },
  },
  "Lenovo SD530": { insertNeeds: { Inserted: true, WriteProtected: true } },
  Cisco: {
    drives: [
      { types: OPTICAL, reserved: "noAction" },
      { types: OPTICAL, reserved: 400 },
      { types: OPTICAL, reserved: 405 },
      { types: ["DVD"] },
      { types: ["USBStick"] },
    ],
  },
  "no continuous override": {
    refuses: (asked) => asked.BootSourceOverrideEnabled === "Continuous" && "Continuous is not supported.",
  },
  "no unchanged override": {
    refuses: (asked, present) =>
      ["BootSourceOverrideEnabled", "BootSourceOverrideMode"].some((name) => asked[name] === present[name]) &&
      "The property already has this value.",
  },
} satisfies Record<string, Firmware>;
