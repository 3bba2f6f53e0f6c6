import { errorAt } from "./errors.ts";
import { Evaluator } from "./evaluator.ts";
import { LIMITS } from "./limits.ts";
import { parse } from "./parser.ts";

export { TemplateError } from "./errors.ts";

export interface Template {
  /** `data` is plain JSON, whose numbers are all float64 to the template. It is never changed. */
  render(data: unknown, options?: { missingKey?: "error" }): string;
}

/** Parses Go's text/template with Sprig's repeatable functions. Any other function is refused here, by name. */
export function parseTemplate(text: string): Template {
  if (Buffer.byteLength(text) > LIMITS.sourceBytes) {
    throw errorAt(1, `the template is longer than the limit of ${LIMITS.sourceBytes} bytes`);
  }
  const program = parse(text);
  return { render: (data, options) => new Evaluator(program, options?.missingKey === "error").render(data) };
}
