import { needs } from "@ironherd/tools";
import fc from "fast-check";
import { expect, test } from "vitest";
import { parseTemplate, TemplateError } from "../../src/modules/topology/template/template.ts";
import { DATA, FAILURES, RENDERS } from "./template-cases.ts";
import { templates } from "./template-generator.ts";
import { acceptedByHelm, renderWithHelm } from "./template-helm.ts";

function attempt(text: string) {
  try {
    return { text, output: parseTemplate(text).render(DATA) };
  } catch (error) {
    if (!(error instanceof TemplateError)) throw error;
    return { text, output: undefined };
  }
}

needs("helm")("the real Helm", () => {
  test("renders every case as the table says", () => {
    const outputs = renderWithHelm(
      RENDERS.map(([text]) => text),
      DATA,
    );
    expect(RENDERS.map(([text], at) => [text, outputs[at]])).toEqual(RENDERS);
  });

  test("refuses every failure in the table, and not a valid template among them", () => {
    expect(acceptedByHelm(["{{ .name }}", ...FAILURES.map(([text]) => text)], DATA)).toEqual(["{{ .name }}"]);
    expect(() => renderWithHelm(['{{ fail "set a region" }}'], DATA)).toThrow(/execution error.*set a region/);
  });

  test("agrees on what generated templates render, and on which of them fail", () => {
    const results = [...new Set(fc.sample(templates, { seed: 1, numRuns: 1500 }))].map(attempt);
    const rendered = results.filter(({ output }) => output !== undefined);
    const refused = results.filter(({ output }) => output === undefined).map(({ text }) => text);
    expect(rendered.length).toBeGreaterThan(900);
    expect(refused.length).toBeGreaterThan(100);

    const outputs = renderWithHelm(
      rendered.map(({ text }) => text),
      DATA,
    );
    expect(
      rendered.map((ours, at) => ({ ...ours, helm: outputs[at] })).filter(({ output, helm }) => output !== helm),
    ).toEqual([]);
    expect(acceptedByHelm(refused, DATA)).toEqual([]);
  });
});
