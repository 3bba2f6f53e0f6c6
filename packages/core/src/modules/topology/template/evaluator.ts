import { toText } from "./bytes.ts";
import { errorAt, Fault } from "./errors.ts";
import { showResult } from "./format.ts";
import { invoke, type Argument } from "./functions/signature.ts";
import { methodOf } from "./functions/versions.ts";
import { Budget, checkBytes, LIMITS, TOO_DEEP } from "./limits.ts";
import { Version } from "./semver.ts";
import type { Branch, Operand, Pipeline, Program, Statement } from "./syntax.ts";
import {
  fromJson,
  integerOf,
  isDict,
  isList,
  isNil,
  isTrue,
  measure,
  SizedInt,
  sortedEntries,
  typeOf,
  type Value,
} from "./values.ts";

type Jump = "break" | "continue" | undefined;

interface Variable {
  name: string;
  value: Value;
}

/** One render of a program. */
export class Evaluator {
  readonly #program: Program;
  readonly #missingKeyFails: boolean;
  readonly #budget = new Budget();
  #variables: Variable[] = [];
  #output = "";
  #line = 1;
  #depth = 0;

  constructor(program: Program, missingKeyFails: boolean) {
    this.#program = program;
    this.#missingKeyFails = missingKeyFails;
  }

  render(data: unknown): string {
    try {
      this.#runTemplate(this.#program.body, fromJson(data) ?? undefined);
      return toText(this.#output);
    } catch (error) {
      throw error instanceof Fault ? errorAt(this.#line, error.message) : error;
    }
  }

  #runTemplate(body: Statement[], dot: Value): void {
    const outer = this.#variables;
    this.#variables = [{ name: "$", value: dot }];
    this.#runAll(body, dot);
    this.#variables = outer;
  }

  #descend(): void {
    if (++this.#depth > LIMITS.depth) throw new Fault(TOO_DEEP);
  }

  #runAll(body: Statement[], dot: Value): Jump {
    this.#descend();
    let jump: Jump;
    for (const statement of body) if ((jump = this.#run(statement, dot))) break;
    this.#depth--;
    return jump;
  }

  #run(statement: Statement, dot: Value): Jump {
    this.#line = statement.line;
    this.#budget.spend(1);
    switch (statement.kind) {
      case "text":
        this.#write(statement.text);
        return undefined;
      case "action": {
        const value = this.#pipeline(statement.pipeline, dot);
        if (statement.pipeline.variables.length > 0) return undefined;
        measure(value, this.#budget);
        this.#write(showResult(value));
        return undefined;
      }
      case "template": {
        const body = this.#program.templates.get(statement.name);
        if (!body) throw new Fault(`template "${statement.name}" is not defined`);
        this.#runTemplate(body, statement.pipeline && this.#pipeline(statement.pipeline, dot));
        return undefined;
      }
      case "break":
      case "continue":
        return statement.kind;
      default: {
        const scope = this.#variables.length;
        const jump = this.#branch(statement, dot);
        this.#variables.length = scope;
        return jump;
      }
    }
  }

  #write(bytes: string): void {
    checkBytes(this.#output.length + bytes.length, "the output");
    this.#output += bytes;
  }

  #branch(branch: Branch, dot: Value): Jump {
    const value = this.#pipeline(branch.pipeline, dot);
    if (branch.kind === "range") return this.#range(branch, value, dot);
    if (!isTrue(value)) return this.#runAll(branch.otherwise, dot);
    return this.#runAll(branch.body, branch.kind === "with" ? value : dot);
  }

  #range({ pipeline: { variables }, body, otherwise }: Branch, collection: Value, dot: Value): Jump {
    const scope = this.#variables.length;
    const [item, key] = variables.map((name) => this.#variable(name)).reverse();
    let isEmpty = true;
    for (const entry of this.#entries(collection, key !== undefined)) {
      this.#budget.spend(1);
      isEmpty = false;
      if (key) key.value = entry[0];
      if (item) item.value = entry[1];
      const jump = this.#runAll(body, entry[1]);
      this.#variables.length = scope;
      if (jump === "break") break;
    }
    // In Go, a break in the else branch ends this range and not the one around it.
    return isEmpty && this.#runAll(otherwise, dot) === "continue" ? "continue" : undefined;
  }

  *#entries(collection: Value, needsKeys: boolean): Iterable<[Value, Value]> {
    const count = integerOf(collection);
    if (count !== undefined) {
      if (needsKeys) throw new Fault("a range over an integer takes one variable");
      for (let index = 0n; index < count; index++) {
        yield [index, collection instanceof SizedInt ? new SizedInt(collection.goType, index) : index];
      }
    } else if (isList(collection)) {
      for (const [index, item] of collection.entries()) yield [BigInt(index), item];
    } else if (isDict(collection)) {
      for (const key of collection.keys()) this.#budget.spendOnBytes(16 + key.length);
      yield* sortedEntries(collection);
    } else if (!isNil(collection)) throw new Fault(`range cannot iterate over type ${typeOf(collection)}`);
  }

  #variable(name: string): Variable {
    this.#budget.spendOnBytes(this.#variables.length);
    const variable = this.#variables.findLast((candidate) => candidate.name === name);
    if (!variable) throw new Fault(`variable ${name} is not defined`);
    return variable;
  }

  #pipeline({ commands, variables, assigns }: Pipeline, dot: Value): Value {
    this.#descend();
    let value: Value;
    for (const [stage, { line, head, operands }] of commands.entries()) {
      this.#line = line;
      if (head.kind === "literal" && head.value === undefined) throw new Fault("nil is not a command");
      const given = operands.map((operand): Argument => ({
        isLiteral: operand.kind === "literal",
        evaluate: () => this.#operand(operand, [], dot),
      }));
      const piped = value;
      if (stage > 0) given.push({ isLiteral: false, evaluate: () => piped });
      // A nil becomes no value on leaving a command, so `(.nil).a` is allowed where `.nil.a` is not.
      value = this.#operand(head, given, dot) ?? undefined;
    }
    for (const name of variables) {
      if (assigns) this.#variable(name).value = value;
      else this.#variables.push({ name, value });
    }
    this.#depth--;
    return value;
  }

  #operand(operand: Operand, given: Argument[], dot: Value): Value {
    this.#budget.spend(1 + given.length);
    if (operand.kind === "function") return invoke(operand.name, operand.target, given, this.#budget);
    if (operand.kind === "fields") {
      const last = operand.names.length - 1;
      this.#budget.spend(last);
      return operand.names.reduce<Value>(
        (receiver, name, index) => this.#field(receiver, name, index === last ? given : []),
        this.#operand(operand.receiver, [], dot),
      );
    }
    if (given.length > 0) throw new Fault("only a function takes arguments");
    if (operand.kind === "pipeline") return this.#pipeline(operand, dot);
    if (operand.kind === "variable") return this.#variable(operand.name).value;
    return operand.kind === "dot" ? dot : operand.value;
  }

  #field(receiver: Value, name: string, given: Argument[]): Value {
    const method = receiver instanceof Version && methodOf(receiver, name, this.#budget);
    if (method) return invoke(name, method, given, this.#budget);
    if (receiver !== undefined) {
      if (!isDict(receiver)) throw new Fault(`cannot read field "${toText(name)}" of type ${typeOf(receiver)}`);
      if (given.length > 0) throw new Fault(`field "${toText(name)}" is not a method, but has arguments`);
      if (receiver.has(name)) return receiver.get(name);
    }
    if (this.#missingKeyFails) throw new Fault(`map has no entry for key "${toText(name)}"`);
    return undefined;
  }
}
