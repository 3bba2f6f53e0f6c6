// IP addresses as numbers.

import ipaddr from "ipaddr.js";

export const addressToNumber = (address: string) =>
  BigInt(`0x${Buffer.from(ipaddr.parse(address).toByteArray()).toString("hex")}`);

/** `bits` is 32 for IPv4, and 128 for IPv6. */
export const numberToAddress = (value: bigint, bits: number) =>
  ipaddr.fromByteArray([...Buffer.from(value.toString(16).padStart(bits / 4, "0"), "hex")]).toString();

/** One address has several spellings in IPv6. Other text is returned as it is. */
export const canonicalAddress = (address: string) =>
  ipaddr.isValid(address) ? ipaddr.parse(address).toString() : address;
