import { createHash } from "node:crypto";
import { bufferOf } from "../bytes.ts";
import { characters, fixed, string, type Functions } from "./signature.ts";

const BASE32 = "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567";

const digest = (algorithm: string) =>
  fixed([string], (bytes) => createHash(algorithm).update(bufferOf(bytes)).digest("hex"));

/** Repacks numbers of `from` bits as numbers of `to` bits, filling the last with zeros. */
function regroup(numbers: Iterable<number>, from: number, to: number): number[] {
  const groups: number[] = [];
  let [buffer, bits] = [0, 0];
  for (const number of numbers) {
    buffer = (buffer << from) | number;
    for (bits += from; bits >= to; bits -= to) groups.push((buffer >> (bits - to)) & (2 ** to - 1));
  }
  if (bits > 0) groups.push((buffer << (to - bits)) & (2 ** to - 1));
  return groups;
}

/** Sprig returns Go's error text in place of the decoded bytes. */
function decoder(name: string, foreign: RegExp, block: number, paddings: number[], decode: (digits: string) => Buffer) {
  return fixed([characters], (input) => {
    const text = input.replace(/[\r\n]/g, "");
    const end = `${text}=`.search(foreign);
    const padding = text.slice(end);
    if (/^=*$/.test(padding) && paddings.includes(padding.length) && text.length % block === 0) {
      return decode(text.slice(0, end)).toString("latin1");
    }
    return `illegal ${name} data at input byte ${padding === "" ? end - (end % block) : end}`;
  });
}

export const encoding: Functions = {
  b64enc: fixed([string], (bytes) => bufferOf(bytes).toString("base64")),
  b64dec: decoder("base64", /[^A-Za-z\d+/]/, 4, [0, 1, 2], (digits) => Buffer.from(digits, "base64")),
  b32enc: fixed([characters], (bytes) => {
    const digits = regroup(bufferOf(bytes), 8, 5).map((group) => BASE32.charAt(group));
    return digits.join("").padEnd(Math.ceil(digits.length / 8) * 8, "=");
  }),
  b32dec: decoder("base32", /[^A-Z2-7]/, 8, [0, 1, 3, 4, 6], (digits) => {
    const groups = Array.from(digits, (digit) => BASE32.indexOf(digit));
    return Buffer.from(regroup(groups, 5, 8).slice(0, Math.floor((digits.length * 5) / 8)));
  }),
  sha1sum: digest("sha1"),
  sha256sum: digest("sha256"),
  sha512sum: digest("sha512"),
  adler32sum: fixed([string], (bytes) => {
    let [low, high] = [1, 0];
    for (const byte of bufferOf(bytes)) {
      low = (low + byte) % 65_521;
      high = (high + low) % 65_521;
    }
    return String(high * 65_536 + low);
  }),
};
