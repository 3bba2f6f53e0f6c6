// Finds text that cannot be Jinja, which cloud-init renders the whole user data with. JavaScript's template engines
// read other dialects, so this follows Jinja's own rules, and leniently: what it faults, Jinja refuses too. Pure.

const TOKEN =
  /\s*(?:(?<text>'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")|(?<word>\d[\d_]*(?:\.\d[\d_]*)?[eE][-+]\d+|[\p{ID_Continue}]+)|(?<sign>\*\*|\/\/|[=!<>]=|[-+*/%~<>=.:|,()[\]{}]))/suy;
const TAG_END = { "{{": /\s*-?\}\}/y, "{%": /\s*[-+]?%\}/y };
/** Jinja parses Go's `{{json .State}}` as a field of a variable, and then fails for want of that variable. */
const GO_CALL = /\s*(json|toJson|len|index|print(f|ln)?|join|lower|upper|title)\s+\./y;
const CLOSERS: Record<string, string> = { "(": ")", "[": "]", "{": "}" };

interface Token {
  type: "text" | "word" | "sign";
  value: string;
  /** It stands between brackets. */
  nested: boolean;
}

function matchAt(pattern: RegExp, text: string, at: number) {
  pattern.lastIndex = at;
  return pattern.exec(text);
}

/** Undefined where it has no end, a foreign character or unpaired brackets. */
function readTag(text: string, from: number, ending: RegExp): { tokens: Token[]; end: number } | undefined {
  const tokens: Token[] = [];
  const awaited: string[] = [];
  for (let at = from; ; at = TOKEN.lastIndex) {
    if (awaited.length === 0 && matchAt(ending, text, at)) return { tokens, end: ending.lastIndex };
    const found = Object.entries(matchAt(TOKEN, text, at)?.groups ?? {}).find(([, value]) => value);
    if (!found) return undefined;
    const [type, value] = found as [Token["type"], string];
    if (/^[)\]}]$/.test(value) && awaited.pop() !== value) return undefined;
    tokens.push({ type, value, nested: awaited.length > 0 });
    if (type === "sign" && CLOSERS[value]) awaited.push(CLOSERS[value]);
  }
}

const WORD_OPERATORS = new Set(["and", "or", "in", "if", "else"]);

/** Whether operands and operators alternate. `not` and `is` break that order, so anything after them is accepted. */
function isExpression(tokens: readonly Token[]): boolean {
  let afterOperand = false;
  for (const [index, { type, value, nested }] of tokens.entries()) {
    const previous = tokens[index - 1];
    if (value === "not" || value === "is") return true;
    if (type !== "sign") {
      const isOperator: boolean = afterOperand && WORD_OPERATORS.has(value);
      if (afterOperand && !isOperator && !(type === "text" && previous?.type === "text")) return false;
      afterOperand = !isOperator;
    } else if (/^[)\]}]$/.test(value)) {
      if (!afterOperand && !/^[([{,:]$/.test(previous?.value ?? "")) return false;
      afterOperand = true;
    } else {
      const isPrefix = /^[-+([{]$/.test(value) || (nested && /^(\*\*?|:)$/.test(value)) || previous?.value === ":";
      if ((!afterOperand && !isPrefix) || (/^[:=]$/.test(value) && !nested)) return false;
      afterOperand = false;
    }
  }
  return afterOperand || tokens.at(-1)?.value === ",";
}

const BLOCKS = new Set(["if", "for", "macro", "call", "filter", "with", "block", "autoescape", "raw"]);
const SINGLE = new Set(["set", "do", "print", "include", "import", "from", "extends"]);
const BRANCHES: Record<string, string[]> = { elif: ["if"], else: ["if", "for"] };

export interface Fault {
  /** Which of the texts. */
  index: number;
  line: number;
}

type Open = Fault & { name: string };

/** Whether a `{% ... %}` fits the blocks that are open, which it then opens or closes. */
function takeStatement([first, ...rest]: readonly Token[], place: Fault, open: Open[]): boolean {
  const name = first?.value ?? "";
  const innermost = open.at(-1)?.name ?? "";
  if (/^(if|elif)$/.test(name) && !isExpression(rest.at(-1)?.value === ":" ? rest.slice(0, -1) : rest)) return false;
  if (name === `end${innermost}`) return open.pop() !== undefined;
  const capturesText = name === "set" && !rest.some(({ value, nested }) => value === "=" && !nested);
  if (BLOCKS.has(name) || capturesText) return open.push({ ...place, name }) > 0;
  return SINGLE.has(name) || (Object.hasOwn(BRANCHES, name) && BRANCHES[name]!.includes(innermost));
}

/** Where the first tag that is at fault begins, if one is. */
function firstFault(text: string, index: number, open: Open[]): Fault | undefined {
  const place = { index, line: 1 };
  for (let at = 0, counted = 0; ;) {
    const start = open.at(-1)?.name === "raw" ? /\{%[-+]?(?=\s*endraw\s*[-+]?%\})/g : /\{[{%][-+]?/g;
    const found = matchAt(start, text, at);
    if (!found) return undefined;
    place.line += text.slice(counted, (counted = found.index)).split("\n").length - 1;
    const opener = found[0].slice(0, 2) as keyof typeof TAG_END;
    if (opener === "{{" && matchAt(GO_CALL, text, start.lastIndex)) return place;
    const tag = readTag(text, start.lastIndex, TAG_END[opener]);
    if (!tag || !(opener === "{{" ? isExpression(tag.tokens) : takeStatement(tag.tokens, place, open))) return place;
    at = tag.end;
  }
}

/** At most one for each text. They are parts of one template, so a block may begin in one and end in a later one. */
export function jinjaFaults(texts: readonly string[]): Fault[] {
  const open: Open[] = [];
  const faults = texts.flatMap((text, index) => firstFault(text, index, open) ?? []);
  return faults.length > 0 ? faults : open.slice(0, 1);
}

export const notJinja = ({ line }: Fault) =>
  `is not valid Jinja (line ${line}), so cloud-init would fail on the whole user data: put another tool's braces between {% raw %} and {% endraw %}`;
