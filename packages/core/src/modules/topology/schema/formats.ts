// The string formats that Kubernetes checks. Each test takes linear time.

import { isIP, isIPv6 } from "node:net";
import * as z from "zod";
import { nanosecondsOf } from "./duration.ts";

interface Format {
  /** Follows "must be". */
  name: string;
  test: (text: string) => boolean;
}

const matching = (name: string, pattern: RegExp): Format => ({ name, test: (text) => pattern.test(text) });

/** 4, 6, or 0 for no address. Go refuses a zone, which Node accepts. */
export const ipFamily = (text: string) => (text.includes("%") ? 0 : isIP(text));

/** The formats ipv4 and cidr allow leading zeros, which CEL's functions refuse. */
const withoutLeadingZeros = (text: string) => text.replaceAll(/\b0+(?=\d)/g, "");

export function splitCidr(text: string) {
  const [, address = "", length] = /^([^/]+)\/(0|[1-9]\d*)$/.exec(text) ?? [];
  const family = ipFamily(address);
  return family && Number(length) <= (family === 4 ? 32 : 128) ? { address, length: Number(length) } : undefined;
}

function isHostname(text: string) {
  const labels = text.split(".");
  if (Buffer.byteLength(text) > 255 || labels.some((label) => Buffer.byteLength(label) > 63)) return false;
  // In a name without dots, Kubernetes allows a hyphen only as the second character.
  if (labels.length === 1) return /^[\d\p{L}\p{S}]-?[\d\p{L}\p{S}]*$/u.test(text);
  return /^\p{L}{2,}$/u.test(labels.pop()!) && labels.every((label) => /^(?!-)[-\d\p{L}\p{S}]+(?<!-)$/u.test(label));
}

/** An absolute URI or an absolute path. `URL` is of no use here, because it repairs what Go refuses. */
export function splitUri(text: string) {
  if (/\p{Cc}/u.test(text)) return undefined;
  const [target = ""] = text.split("?", 1);
  const [, scheme = "", authority = "", path = ""] = /^(?:([a-z][a-z\d+.-]*):(?:\/\/([^/]*))?)?(.*)$/is.exec(target)!;
  const host = authority.slice(authority.lastIndexOf("@") + 1);
  const [, hostname, port = ""] = /^(\[[^\]]+\]|[^ :[\]\\^`{|}#%]*)(?::(\d*))?$/.exec(host) ?? [];
  if (hostname === undefined || (!scheme && !path.startsWith("/")) || /%(?![\da-f]{2})/i.test(target)) return undefined;
  return { scheme: scheme.toLowerCase(), host, hostname: hostname.replace(/^\[(.*)\]$/, "$1"), port };
}

function isEmail(text: string) {
  const address = /^[^<>]*<([^<>]*)>$/.exec(text.trim())?.[1] ?? text.trim();
  const at = address.lastIndexOf("@");
  const isDotted = (part: string) => part.split(".").every((atom) => /^[^\s\p{Cc}()<>[\]:;@\\,"]+$/u.test(atom));
  const local = address.slice(0, at);
  return at > 0 && (isDotted(local) || /^"[^"]+"$/.test(local)) && isDotted(address.slice(at + 1));
}

function isMac(text: string) {
  const bytes = text.replaceAll(/[-:.]/g, "").length / 2;
  const grouped = /^(?:[\da-f]{2}([-:])(?:[\da-f]{2}\1)+[\da-f]{2}|(?:[\da-f]{4}\.)+[\da-f]{4})$/i;
  return [6, 8, 20].includes(bytes) && grouped.test(text);
}

const uuid = (name: string, version = "[\\da-f]", variant = "[\\da-f]") =>
  matching(
    name,
    new RegExp(`^[\\da-f]{8}-?[\\da-f]{4}-?${version}[\\da-f]{3}-?${variant}[\\da-f]{3}-?[\\da-f]{12}$`, "i"),
  );

const checksum = (digits: string, term: (digit: number, index: number) => number) =>
  Array.from(digits).reduce((sum, digit, index) => sum + term(digit === "X" ? 10 : Number(digit), index), 0);

function isIsbn(text: string, lengths: number[]) {
  const digits = text.replaceAll(/[\s-]/g, "");
  if (!lengths.includes(digits.length)) return false;
  if (/^\d{9}[\dX]$/.test(digits)) return checksum(digits, (digit, index) => digit * (index + 1)) % 11 === 0;
  return /^\d{13}$/.test(digits) && checksum(digits, (digit, index) => digit * (index % 2 ? 3 : 1)) % 10 === 0;
}

function isCardNumber(text: string) {
  const digits = text.replaceAll(/\D/g, "");
  const luhn = (digit: number, index: number) =>
    (digits.length - index) % 2 ? digit : digit * 2 - (digit > 4 ? 9 : 0);
  return /^\d{13,16}$/.test(digits) && checksum(digits, luhn) % 10 === 0;
}

function isRgb(text: string) {
  const parts = /^rgb\((.*)\)$/.exec(text)?.[1]?.split(",") ?? [];
  return parts.length === 3 && parts.every((part) => /^(?:0|[1-9]\d*)$/.test(part.trim()) && Number(part) < 256);
}

const isDate = (text: string) => z.regexes.date.test(text);
const TIME = /^t(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d+)?(?:z|[+-]\d\d:\d\d)$/i;

const FORMATS = new Map<string, Format>(
  Object.entries({
    ipv4: { name: "an IPv4 address", test: (text) => text.includes(".") && ipFamily(withoutLeadingZeros(text)) > 0 },
    ipv6: { name: "an IPv6 address", test: (text) => isIPv6(text) && ipFamily(text) > 0 },
    cidr: { name: "a CIDR block such as 10.0.0.0/16", test: (text) => !!splitCidr(withoutLeadingZeros(text)) },
    mac: { name: "a MAC address", test: isMac },
    hostname: { name: "a host name such as api.example.com", test: isHostname },
    uri: { name: "a URI such as https://example.com/path", test: (text) => !!splitUri(text) },
    email: { name: "an email address", test: isEmail },
    uuid: uuid("a UUID"),
    uuid3: uuid("a version 3 UUID", "3"),
    uuid4: uuid("a version 4 UUID", "4", "[89ab]"),
    uuid5: uuid("a version 5 UUID", "5", "[89ab]"),
    date: { name: "a date such as 2030-01-31", test: isDate },
    datetime: {
      name: "a time such as 2030-01-31T12:00:00Z",
      test: (text) => isDate(text.slice(0, 10)) && TIME.test(text.slice(10)),
    },
    duration: { name: "a duration such as 1h30m", test: (text) => nanosecondsOf(text) !== undefined },
    byte: { name: "base64", test: (text) => text.length % 4 === 0 && /^[a-z\d+/]+={0,2}$/i.test(text) },
    bsonobjectid: matching("a BSON object ID", /^[\da-f]{24}$/i),
    hexcolor: matching("a color such as #ff8800", /^#?(?:[\da-f]{3}){1,2}$/i),
    rgbcolor: { name: "a color such as rgb(255, 136, 0)", test: isRgb },
    isbn: { name: "an ISBN", test: (text) => isIsbn(text, [10, 13]) },
    isbn10: { name: "an ISBN of 10 digits", test: (text) => isIsbn(text, [10]) },
    isbn13: { name: "an ISBN of 13 digits", test: (text) => isIsbn(text, [13]) },
    creditcard: { name: "a credit card number", test: isCardNumber },
    ssn: matching("a US social security number", /^\d{3}[- ]\d\d[- ]\d{4}$/),
  } satisfies Record<string, Format>),
);

/** Undefined for a format that Kubernetes ignores. Hyphens in the name do not count. */
export const formatNamed = (name = "") => FORMATS.get(name.replaceAll("-", ""));
