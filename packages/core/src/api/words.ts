export const count = (n: number, noun: string) => `${n} ${noun}${n === 1 ? "" : "s"}`;

/** `a, b, c and 7 more`: keeps a message short however large the fleet. */
export const someOf = (names: readonly string[], most = 3) =>
  names.slice(0, most).join(", ") + (names.length > most ? ` and ${names.length - most} more` : "");

function editDistance(a: string, b: string): number {
  let previous = Array.from({ length: b.length + 1 }, (_, column) => column);
  for (let row = 0; row < a.length; row++) {
    const current = [row + 1];
    for (let column = 0; column < b.length; column++) {
      const replace = previous[column]! + Number(a[row] !== b[column]);
      current.push(Math.min(replace, previous[column + 1]! + 1, current[column]! + 1));
    }
    previous = current;
  }
  return previous[b.length]!;
}

/** Returns `; did you mean X?` if the word is probably a typo of a candidate, and otherwise "". */
export function didYouMean(word: string, candidates: readonly string[]): string {
  const tolerance = word.length > 4 ? 2 : 1;
  const [best] = candidates
    .filter((candidate) => Math.abs(candidate.length - word.length) <= tolerance)
    .map((candidate) => ({ candidate, distance: editDistance(word.toLowerCase(), candidate.toLowerCase()) }))
    .toSorted((a, b) => a.distance - b.distance);
  return best && best.distance <= tolerance ? `; did you mean ${best.candidate}?` : "";
}
