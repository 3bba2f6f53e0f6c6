// As much of Redfish's schemas as the driver reads. Firmware is loose with them, so a field that is null or of
// another type counts as absent.

import * as z from "zod";

const maybe = <Schema extends z.ZodType>(schema: Schema) => schema.optional().catch(undefined);
const [text, number, flag] = [maybe(z.string()), maybe(z.number()), maybe(z.boolean())];
const words = maybe(z.array(z.string()));

const reference = z.object({ "@odata.id": z.string() }).transform((value) => value["@odata.id"]);
const [link, links] = [maybe(reference), maybe(z.array(reference))];

const action = maybe(
  z.object({ target: z.string(), "ResetType@Redfish.AllowableValues": words, "@Redfish.ActionInfo": text }),
);

export const ServiceRoot = z.object({
  Vendor: text,
  Systems: link,
  Managers: link,
  SessionService: link,
  Links: maybe(z.object({ Sessions: link })),
});
export type ServiceRoot = z.infer<typeof ServiceRoot>;

export const SessionService = z.object({ Sessions: link });

export const Collection = z.object({ Members: links, "Members@odata.nextLink": text });

export const System = z.object({
  PowerState: text,
  HostName: text,
  Manufacturer: text,
  Model: text,
  SerialNumber: text,
  Boot: maybe(
    z.object({
      BootSourceOverrideTarget: text,
      BootSourceOverrideEnabled: text,
      BootSourceOverrideMode: text,
      "BootSourceOverrideTarget@Redfish.AllowableValues": words,
    }),
  ),
  "@Redfish.Settings": maybe(z.object({ SettingsObject: link })),
  ProcessorSummary: maybe(z.object({ LogicalProcessorCount: number, Model: text })),
  MemorySummary: maybe(z.object({ TotalSystemMemoryGiB: number })),
  Processors: link,
  EthernetInterfaces: link,
  VirtualMedia: link,
  Links: maybe(z.object({ ManagedBy: links })),
  Actions: maybe(z.object({ "#ComputerSystem.Reset": action })),
});
export type System = z.infer<typeof System>;

/** What the system is to become at its next start. A boot field that is null here is still written here. */
export const Settings = z.object({ Boot: maybe(z.record(z.string(), z.unknown())) });

export const ActionInfo = z.object({ Parameters: maybe(z.array(z.object({ Name: text, AllowableValues: words }))) });

export const Manager = z.object({
  Id: text,
  ManagerType: text,
  Model: text,
  FirmwareVersion: text,
  VirtualMedia: link,
  Actions: maybe(z.object({ Oem: maybe(z.record(z.string(), action)) })),
});
export type Manager = z.infer<typeof Manager>;

export const Medium = z.object({
  Id: text,
  MediaTypes: words,
  Image: text,
  Inserted: flag,
  Actions: maybe(z.object({ "#VirtualMedia.InsertMedia": action, "#VirtualMedia.EjectMedia": action })),
});
export type Medium = z.infer<typeof Medium>;

export const Processor = z.object({
  ProcessorType: text,
  InstructionSet: text,
  TotalThreads: number,
  Status: maybe(z.object({ State: text })),
});

const addresses = maybe(z.array(z.object({ Address: text })));
export const EthernetInterface = z.object({ Id: text, MACAddress: text, IPv4Addresses: addresses });

const messages = maybe(z.array(z.object({ MessageId: text, Message: text, RelatedProperties: words })));

/** What any reply may be: a task, an error, or neither. */
export const Result = z
  .object({
    "@odata.id": text,
    "@odata.etag": text,
    TaskState: text,
    TaskStatus: text,
    Messages: messages,
    error: maybe(z.object({ code: text, message: text, "@Message.ExtendedInfo": messages })),
  })
  .catch({});
