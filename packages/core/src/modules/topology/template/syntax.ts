import type { TemplateFunction } from "./functions/signature.ts";
import type { Value } from "./values.ts";

export type Operand =
  | { kind: "literal"; value: Value }
  | { kind: "dot" }
  | { kind: "variable"; name: string }
  | { kind: "function"; name: string; target: TemplateFunction }
  | { kind: "fields"; receiver: Operand; names: string[] }
  | Pipeline;

export interface Command {
  line: number;
  head: Operand;
  operands: Operand[];
}

export interface Pipeline {
  kind: "pipeline";
  variables: string[];
  /** `=` rather than `:=`. */
  assigns: boolean;
  commands: Command[];
}

export interface Branch {
  kind: "if" | "with" | "range";
  pipeline: Pipeline;
  body: Statement[];
  otherwise: Statement[];
}

export type Statement = { line: number } & (
  | { kind: "text"; text: string }
  | { kind: "action"; pipeline: Pipeline }
  | { kind: "template"; name: string; pipeline: Pipeline | undefined }
  | { kind: "break" | "continue" }
  | Branch
);

export interface Program {
  body: Statement[];
  templates: Map<string, Statement[]>;
}
