// The addresses that an in-cluster pool lists. Pure.

import { isIP } from "node:net";
import { addressToNumber } from "../../api/ip.ts";

export interface Span {
  bits: number;
  first: bigint;
  last: bigint;
}

const bitsOf = (address: string) => (address.includes("%") ? undefined : { 4: 32, 6: 128 }[isIP(address)]);

export function subnetOf({ bits, first }: Span, prefix: number): Span {
  const hostMask = (1n << BigInt(bits - prefix)) - 1n;
  return { bits, first: first & ~hostMask, last: first | hostMask };
}

/** Reads `10.0.0.7`, `10.0.0.7-10.0.0.9` or `10.0.0.0/24`. Undefined for other text. */
export function spanOf(text: string): Span | undefined {
  const [, start = "", end = start, prefix] = /^([^-/]+)(?:-([^-/]+)|\/(\d+))?$/.exec(text) ?? [];
  const bits = bitsOf(start);
  if (!bits || bits !== bitsOf(end) || Number(prefix) > bits) return undefined;
  const span = { bits, first: addressToNumber(start), last: addressToNumber(end) };
  if (span.first > span.last) return undefined;
  return prefix === undefined ? span : subnetOf(span, Number(prefix));
}

export const includes = (outer: Span, inner: Span) =>
  outer.bits === inner.bits && outer.first <= inner.first && inner.last <= outer.last;

/** What is left of `spans` without `holes`, in order and without overlaps. */
export function without(spans: readonly Span[], holes: readonly Span[]): Span[] {
  const ordered = (some: readonly Span[]) => some.toSorted((a, b) => Number(a.first - b.first));
  const left: Span[] = [];
  const sortedHoles = ordered(holes);
  let next = 0n;
  for (const { bits, first, last } of ordered(spans)) {
    if (first > next) next = first;
    for (const hole of sortedHoles) {
      if (hole.bits !== bits || hole.last < next || hole.first > last) continue;
      if (hole.first > next) left.push({ bits, first: next, last: hole.first - 1n });
      next = hole.last + 1n;
    }
    if (next <= last) left.push({ bits, first: next, last });
    if (next <= last) next = last + 1n;
  }
  return left;
}

export const sizeOf = (spans: readonly Span[]) =>
  Math.min(Number(spans.reduce((total, { first, last }) => total + last - first + 1n, 0n)), Number.MAX_SAFE_INTEGER);
