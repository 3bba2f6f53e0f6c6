import ipaddr from "ipaddr.js";

/** A range or a single address in one spelling, so that what the cloud returns compares equal to what was sent. */
export function canonicalRange(range: string): string {
  if (ipaddr.isValid(range)) return canonicalRange(`${range}/${range.includes(":") ? 128 : 32}`);
  if (!ipaddr.isValidCIDR(range)) return range;
  const family = range.includes(":") ? ipaddr.IPv6 : ipaddr.IPv4;
  return `${family.networkAddressFromCIDR(range).toString()}/${range.split("/")[1]}`;
}
