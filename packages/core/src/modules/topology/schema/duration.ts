/** In nanoseconds. */
const UNITS: [names: RegExp, length: number][] = [
  [/^(?:ns$|nano)/i, 1],
  [/^(?:[uµμ]s$|micro)/i, 1e3],
  [/^(?:ms$|milli)/i, 1e6],
  [/^(?:s$|sec)/i, 1e9],
  [/^(?:m$|min)/i, 60e9],
  [/^(?:hr?$|hour)/i, 3_600e9],
  [/^(?:d$|day)/i, 86_400e9],
  [/^(?:wk?$|week)/i, 604_800e9],
];

const GO_DURATION = /^[+-]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:[nuµμm]?s|m|h))+$/;

/** Reads the format `duration`: Go's syntax, or else every whole number with a unit in the text, as in "3 days". */
export function nanosecondsOf(text: string): number | undefined {
  if (/^[+-]?0$/.test(text)) return 0;
  const isGo = GO_DURATION.test(text);
  const terms = [...text.matchAll(isGo ? /([\d.]+)([^\d.]+)/g : /(?<!\d)(\d+)\s*([a-zµ]+)/gi)].flatMap(
    ([, amount, unit = ""]) => UNITS.filter(([names]) => names.test(unit)).map(([, length]) => Number(amount) * length),
  );
  const total = Math.round(terms.reduce((sum, term) => sum + term, 0));
  if (terms.length === 0 || total >= 2 ** 63) return undefined;
  return isGo && text.startsWith("-") ? -total : total;
}
