// kubectl's JSONPath: expressions for printer columns, and templates for `-o jsonpath`.

import { InputError } from "./errors.ts";
import { readJson, valueAt } from "./json.ts";

type Step = (value: unknown) => unknown[];

const childrenOf = (value: unknown): unknown[] => (typeof value === "object" && value ? Object.values(value) : []);
const descendantsOf = (value: unknown): unknown[] => [value, ...childrenOf(value).flatMap(descendantsOf)];
const itemsOf = (value: unknown): unknown[] => (Array.isArray(value) ? value : []);
const fieldOf =
  (name: string): Step =>
  (value) => [valueAt(value, [name.replaceAll("\\.", ".")])];

const COMPARISONS: Record<string, (a: never, b: never) => boolean> = {
  "==": (a, b) => a === b,
  "!=": (a, b) => a !== b,
  "<": (a, b) => a < b,
  "<=": (a, b) => a <= b,
  ">": (a, b) => a > b,
  ">=": (a, b) => a >= b,
};

function filterOf(path: string, operator?: string, literal = ""): Step {
  const select = compileJsonPath(path);
  const wanted = (/^["']/.test(literal) ? literal.slice(1, -1) : readJson(literal)) as never;
  const matches = (item: unknown) =>
    select(item).some((found) => !operator || COMPARISONS[operator]!(found as never, wanted));
  return (value) => itemsOf(value).filter(matches);
}

const STEPS: [RegExp, (...groups: string[]) => Step][] = [
  [/^\.(?=\.)/, () => descendantsOf],
  [/^(?:\.\*|\[\*\])/, () => childrenOf],
  [/^\.((?:\\\.|[^.[\s])+)/, fieldOf],
  [/^\[["']([^"']*)["']\]/, fieldOf],
  [/^\[(-?\d+)\]/, (index) => (value) => [itemsOf(value).at(Number(index))]],
  [/^\[(-?\d*):(-?\d*)\]/, (from, to) => (value) => itemsOf(value).slice(Number(from), to ? Number(to) : undefined)],
  [/^\[\?\(@([^\s=!<>)]*)\s*(?:([=!]=|[<>]=?)\s*("[^"]*"|'[^']*'|[^\s)]+)\s*)?\)\]/, filterOf],
  [/^[.$@]/, () => (value) => [value]],
];

/** Returns a function that finds every value at the path. */
export function compileJsonPath(path: string): Step {
  const steps: Step[] = [];
  for (let rest = path; rest;) {
    const [pattern, stepOf] = STEPS.find(([one]) => one.test(rest)) ?? [];
    const [read = "", ...groups] = pattern?.exec(rest) ?? [];
    if (!stepOf) throw new InputError(`the JSONPath ${path} cannot be read from "${rest}" on`);
    steps.push(stepOf(...groups));
    rest = rest.slice(read.length);
  }
  return (root) => steps.reduce((values, step) => values.flatMap(step).filter((one) => one !== undefined), [root]);
}

type Render = (value: unknown) => string;

const shown = (value: unknown) => (typeof value === "string" ? value : JSON.stringify(value));

/** Consumes parts up to the `{end}` of a range, or to the end of the template. */
function compileParts(parts: string[], inRange: boolean): Render {
  const renderers: Render[] = [];
  for (let part; (part = parts.shift()) !== undefined;) {
    const [plain, action] = [part, /^\{(.*)\}$/s.exec(part)?.[1]!.trim()];
    if (action === undefined) renderers.push(() => plain);
    else if (action === "end") {
      if (!inRange) throw new InputError("the JSONPath template has an {end} without a {range}");
      break;
    } else if (/^["']/.test(action))
      renderers.push(() => readJson<string>(`"${action.slice(1, -1)}"`) ?? action.slice(1, -1));
    else {
      const select = compileJsonPath(action.replace(/^range\s+/, ""));
      const body = /^range\s/.test(action) && compileParts(parts, true);
      renderers.push((value) =>
        select(value)
          .map(body || shown)
          .join(body ? "" : " "),
      );
    }
  }
  return (value) => renderers.map((render) => render(value)).join("");
}

/** A template such as `{range .items[*]}{.metadata.name}{"\n"}{end}`. */
export function compileJsonPathTemplate(template: string): Render {
  const parts = template.split(/(\{(?:"(?:\\.|[^"\\])*"|'[^']*'|[^{}"'])*\})/);
  if (parts.some((part, index) => index % 2 === 0 && part.includes("{")))
    throw new InputError("the JSONPath template has a { without a }");
  return compileParts(parts, false);
}
