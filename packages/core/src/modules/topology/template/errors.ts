/** The message names the line and the cause. It never quotes a variable's value, which may be a secret. */
export class TemplateError extends Error {
  override name = "TemplateError";
}

/** Thrown by code that does not know the line. The lexer or the evaluator adds it. */
export class Fault extends Error {}

export function errorAt(line: number, cause: string): TemplateError {
  return new TemplateError(`line ${line}: ${cause}`);
}
