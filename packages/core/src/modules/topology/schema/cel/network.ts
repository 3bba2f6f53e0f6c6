// Kubernetes' CEL functions for URLs, addresses and CIDR blocks. The library has no custom types, so each is a map.

import { BlockList, SocketAddress } from "node:net";
import { celFunc, type CelMap, celMethod, CelScalar, mapType } from "@bufbuild/cel";
import { ipFamily, splitCidr, splitUri } from "../formats.ts";
import { spend } from "./cost.ts";

const { BOOL, DYN, INT, STRING } = CelScalar;
const MAP = mapType(STRING, DYN);

const familyName = (address: string) => (ipFamily(address) === 4 ? "ipv4" : "ipv6");

/** Undefined for an IPv4-mapped address too, which Kubernetes refuses. */
function canonical(text: string) {
  if (!ipFamily(text)) return undefined;
  // Node's address classes take much longer than an operator.
  spend(20);
  const { address } = new SocketAddress({ address: text, family: familyName(text) });
  return /^::ffff:\d+\./.test(address) ? undefined : address;
}

function ip(text: string) {
  const address = canonical(text);
  if (!address) throw new Error("not an IP address");
  return new Map([["@address", address]]);
}

function cidr(text: string) {
  const block = splitCidr(text);
  if (!block) throw new Error("not a CIDR block");
  return new Map([...ip(block.address), ["@length", String(block.length)]]);
}

function url(text: string) {
  const parts = splitUri(text);
  if (!parts) throw new Error("not a URL");
  return new Map(Object.entries({ ...parts, text }).map(([key, value]) => [`@${key}`, value]));
}

type Parts = CelMap | Map<string, string>;

function part(value: Parts, name: string): string {
  const text = value.get(`@${name}`);
  if (typeof text !== "string") throw new Error(`has no ${name}`);
  return text;
}

function containsIp(block: Parts, other: Parts) {
  const [network, address] = [part(block, "address"), part(other, "address")];
  spend(50);
  const list = new BlockList();
  list.addSubnet(network, Number(part(block, "length")), familyName(network));
  return familyName(network) === familyName(address) && list.check(address, familyName(address));
}

const containsCidr = (block: Parts, other: Parts) =>
  Number(part(block, "length")) <= Number(part(other, "length")) && containsIp(block, other);

const URL_GETTERS = { getScheme: "scheme", getHost: "host", getHostname: "hostname", getPort: "port" };

export const networkFunctions = [
  celFunc("isURL", [STRING], BOOL, (text) => !!splitUri(text)),
  celFunc("isIP", [STRING], BOOL, (text) => !!canonical(text)),
  celFunc("isCIDR", [STRING], BOOL, (text) => !!canonical(splitCidr(text)?.address ?? "")),
  celFunc("url", [STRING], MAP, url),
  celFunc("ip", [STRING], MAP, ip),
  celFunc("cidr", [STRING], MAP, cidr),
  ...Object.entries(URL_GETTERS).map(([getter, name]) =>
    celMethod(getter, MAP, [], STRING, function () {
      return part(this, name);
    }),
  ),
  celMethod("family", MAP, [], INT, function () {
    return BigInt(ipFamily(part(this, "address")));
  }),
  celMethod("ip", MAP, [], MAP, function () {
    return ip(part(this, "address"));
  }),
  celMethod("prefixLength", MAP, [], INT, function () {
    return BigInt(part(this, "length"));
  }),
  ...[MAP, STRING].flatMap((operand) => [
    celMethod("containsIP", MAP, [operand], BOOL, function (other) {
      return containsIp(this, typeof other === "string" ? ip(other) : other);
    }),
    celMethod("containsCIDR", MAP, [operand], BOOL, function (other) {
      return containsCidr(this, typeof other === "string" ? cidr(other) : other);
    }),
  ]),
];
