// Metal3's forms of `spec.bmc.address`. No problem quotes the address, since a mistaken one may hold a password.

export interface IpmiAddress {
  protocol: "ipmi";
  host: string;
  port: number;
  privilege: string;
}

export interface RedfishAddress {
  protocol: "redfish";
  origin: string;
  /** Absent where the BMC's only system is meant. */
  systemPath?: string;
}

export interface BadAddress {
  problem: string;
  /** It is well formed, and a driver other than ours may speak its protocol. */
  operatorMayKnow?: boolean;
}

const REDFISH_SCHEME = /^(?:redfish|(?:idrac|ilo5)-redfish|(?:redfish|idrac|ilo5)-virtualmedia)(?:\+(https?))?$/;
/** It never begins with "-", so no program can take it for an option. */
const HOST = /^(\w[-.\w]*|\[[\da-f:.]+\])$/i;
const PRIVILEGES = ["ADMINISTRATOR", "OPERATOR"];

function ipmiAddress({ hostname, port, searchParams }: URL): IpmiAddress | BadAddress {
  const privilege = (searchParams.get("privilegelevel") ?? "ADMINISTRATOR").toUpperCase();
  if (!PRIVILEGES.includes(privilege) || [...searchParams.keys()].some((key) => key !== "privilegelevel"))
    return { problem: `takes no parameter but privilegelevel=${PRIVILEGES.join(" or ")}`, operatorMayKnow: true };
  return { protocol: "ipmi", host: hostname.replaceAll(/[[\]]/g, ""), port: Number(port || 623), privilege };
}

export function parseBmcAddress(address: string): IpmiAddress | RedfishAddress | BadAddress {
  const full = address.includes("://") ? address : `ipmi://${address}`;
  const url = URL.canParse(full) && !/\s/.test(full) ? new URL(full) : undefined;
  if (!url || !HOST.test(url.hostname))
    return { problem: "must be an address such as redfish-virtualmedia://10.0.0.7 or ipmi://10.0.0.7:623" };
  if (url.username || url.password) return { problem: "must hold no credentials: they go in the Secret" };

  const scheme = url.protocol.slice(0, -1);
  if (scheme === "ipmi" || scheme === "libvirt") return ipmiAddress(url);
  const [known, transport = "https"] = REDFISH_SCHEME.exec(scheme) ?? [];
  if (!known) {
    return {
      problem: `has the scheme ${scheme}, and the built-in driver knows only ipmi, redfish, redfish-virtualmedia and their idrac and ilo5 forms`,
      operatorMayKnow: true,
    };
  }
  const isRoot = /^(\/redfish(\/v1)?)?\/?$/.test(url.pathname);
  return { protocol: "redfish", origin: `${transport}://${url.host}`, systemPath: isRoot ? undefined : url.pathname };
}
