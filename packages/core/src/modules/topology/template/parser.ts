import { toBytes, toText } from "./bytes.ts";
import { errorAt, Fault } from "./errors.ts";
import { FUNCTIONS } from "./functions/all.ts";
import { tokenize, type Token } from "./lexer.ts";
import { LIMITS, TOO_DEEP } from "./limits.ts";
import { parseNumber, parseRune, unquote } from "./literals.ts";
import type { Branch, Command, Operand, Pipeline, Program, Statement } from "./syntax.ts";

const CONSTANTS = new Map([
  ["true", true],
  ["false", false],
  ["nil", undefined],
]);
const KEYWORDS = new Set("block break continue define else end if range template with".split(" "));

export function parse(source: string): Program {
  return new Parser(tokenize(source)).program();
}

const isBlank = (body: Statement[]): boolean => body.every((item) => item.kind === "text" && item.text.trim() === "");

class Parser {
  readonly #tokens: Token[];
  readonly #templates = new Map<string, Statement[]>();
  #position = 0;
  #variables = ["$"];
  #loops = 0;
  #depth = 0;

  constructor(tokens: Token[]) {
    this.#tokens = tokens;
  }

  program(): Program {
    try {
      const body = this.#statements();
      if (this.#peek().kind !== "end") throw new Fault(`unexpected {{${this.#peek(1).text}}}`);
      return { body, templates: this.#templates };
    } catch (error) {
      throw error instanceof Fault ? errorAt(this.#peek().line, error.message) : error;
    }
  }

  #peek(ahead = 0): Token {
    return this.#tokens[Math.min(this.#position + ahead, this.#tokens.length - 1)]!;
  }

  #next(): Token {
    const token = this.#peek();
    this.#position++;
    return token;
  }

  #at(text: string, ahead = 0): boolean {
    const token = this.#peek(ahead);
    return token.kind !== "text" && token.text === text;
  }

  /** Takes these tokens if all of them come next. */
  #accept(...texts: string[]): boolean {
    const found = texts.every((text, ahead) => this.#at(text, ahead));
    if (found) this.#position += texts.length;
    return found;
  }

  #expect(text: string): void {
    if (!this.#accept(text)) throw new Fault(`expected ${text} but found ${this.#peek().text}`);
  }

  #nested<T>(read: () => T): T {
    if (++this.#depth > LIMITS.depth) throw new Fault(TOO_DEEP);
    const result = read();
    this.#depth--;
    return result;
  }

  /** Reads up to an `{{else`, an `{{end` or the end of the text. */
  #statements(): Statement[] {
    const body: Statement[] = [];
    while (this.#peek().kind !== "end" && !(this.#at("{{") && (this.#at("else", 1) || this.#at("end", 1)))) {
      const { kind, text, line } = this.#next();
      if (kind === "text") body.push({ kind, text: toBytes(text), line });
      else if (this.#depth === 0 && this.#accept("define")) {
        const name = this.#templateName();
        this.#expect("}}");
        this.#define(name, line);
      } else body.push(this.#action(line));
    }
    return body;
  }

  #action(line: number): Statement {
    for (const kind of ["if", "with", "range"] as const) {
      if (this.#accept(kind)) return this.#nested(() => this.#branch(kind, line));
    }
    for (const kind of ["break", "continue"] as const) {
      if (!this.#accept(kind)) continue;
      if (this.#loops === 0) throw new Fault(`{{${kind}}} is outside {{range}}`);
      this.#expect("}}");
      return { kind, line };
    }
    const isBlock = this.#accept("block");
    if (!isBlock && !this.#accept("template")) return { kind: "action", pipeline: this.#pipeline("}}"), line };
    const name = this.#templateName();
    const pipeline = !isBlock && this.#accept("}}") ? undefined : this.#pipeline("}}");
    if (isBlock) this.#define(name, line);
    return { kind: "template", name, pipeline, line };
  }

  #branch(kind: Branch["kind"], line: number): Statement {
    const scope = this.#variables.length;
    const pipeline = this.#pipeline("}}", kind === "range");
    if (kind === "range") this.#loops++;
    const body = this.#statements();
    if (kind === "range") this.#loops--;
    let otherwise: Statement[] = [];
    if (kind !== "range" && this.#accept("{{", "else", kind)) {
      otherwise = [this.#nested(() => this.#branch(kind, this.#peek().line))];
    } else {
      if (this.#accept("{{", "else")) {
        this.#expect("}}");
        otherwise = this.#statements();
      }
      this.#end(kind, line);
    }
    this.#variables.length = scope;
    return { kind, pipeline, body, otherwise, line };
  }

  #end(opener: string, line: number): void {
    if (this.#peek().kind === "end") throw errorAt(line, `{{${opener}}} has no {{end}}`);
    for (const text of ["{{", "end", "}}"]) this.#expect(text);
  }

  #templateName(): string {
    if (this.#peek().kind !== "string") throw new Fault("a template's name must be a quoted string");
    return toText(unquote(this.#next().text));
  }

  #define(name: string, line: number): void {
    const outer = [this.#variables, this.#loops] as const;
    [this.#variables, this.#loops] = [["$"], 0];
    const body = this.#nested(() => this.#statements());
    this.#end("define", line);
    [this.#variables, this.#loops] = outer;
    if (isBlank(this.#templates.get(name) ?? [])) this.#templates.set(name, body);
    else if (!isBlank(body)) throw errorAt(line, `template "${name}" is defined twice`);
  }

  #pipeline(closer: string, inRange = false): Pipeline {
    const variables: string[] = [];
    const last = inRange && this.#at(",", 1) && this.#peek(2).kind === "variable" ? 2 : 0;
    const assigns = this.#at("=", last + 1);
    if (this.#peek().kind === "variable" && (assigns || this.#at(":=", last + 1))) {
      for (let ahead = 0; ahead <= last; ahead += 2) variables.push(this.#peek(ahead).text);
      this.#position += last + 2;
      this.#variables.push(...variables);
    }
    const commands = [this.#command()];
    while (this.#accept("|") && !this.#at(closer)) {
      const command = this.#command();
      if (["literal", "dot"].includes(command.head.kind)) throw new Fault("a function must come after |");
      commands.push(command);
    }
    this.#expect(closer);
    return { kind: "pipeline", variables, assigns, commands };
  }

  #command(): Command {
    const { line } = this.#peek();
    const head = this.#operand();
    const operands: Operand[] = [];
    while (!this.#at("|") && !this.#at(")") && !this.#at("}}")) {
      if (!this.#peek().spaced) throw new Fault(`unexpected ${this.#peek().text} in an operand`);
      operands.push(this.#operand());
    }
    return { line, head, operands };
  }

  #operand(): Operand {
    const startsWithField = this.#peek().kind === "field";
    const names = startsWithField ? [this.#next().text] : [];
    const receiver: Operand = startsWithField ? { kind: "dot" } : this.#term();
    if (!startsWithField && (receiver.kind === "literal" || receiver.kind === "dot")) return receiver;
    while (this.#peek().kind === "field" && !this.#peek().spaced) names.push(this.#next().text);
    if (names.length === 0) return receiver;
    return { kind: "fields", receiver, names: names.map((name) => toBytes(name.slice(1))) };
  }

  #term(): Operand {
    const { kind, text, line } = this.#next();
    if (kind === "dot") return { kind };
    if (kind === "number") return { kind: "literal", value: parseNumber(text) };
    if (kind === "string") return { kind: "literal", value: unquote(text) };
    if (kind === "rune") return { kind: "literal", value: parseRune(text) };
    if (CONSTANTS.has(text)) return { kind: "literal", value: CONSTANTS.get(text) };
    if (text === "(") return this.#nested(() => this.#pipeline(")"));
    if (kind === "variable") {
      if (!this.#variables.includes(text)) throw errorAt(line, `variable ${text} is not defined`);
      return { kind, name: text };
    }
    if (kind !== "word" || KEYWORDS.has(text)) throw errorAt(line, `expected a value but found ${text}`);
    const target = FUNCTIONS.get(text);
    if (!target) throw errorAt(line, `function "${text}" is not supported`);
    return { kind: "function", name: text, target };
  }
}
