import { spawnSync } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { programPath } from "@ironherd/tools";

/**
 * Helm sets missingkey=zero, under which a missing key is a nil, and `.missing.a` fails. In parentheses it is no value,
 * as it is under Go's default. The tests call the absent key `missing`, so that this can find it.
 */
const withDefaultMissingKey = (template: string) => template.replace(/[$\w.]*\.missing\b/g, "($&)");

/** Each template is included with its own copy of the data. Base64 keeps Helm from removing `<no value>`. */
function writeChart(folder: string, templates: string[], data: unknown) {
  mkdirSync(join(folder, "templates"), { recursive: true });
  writeFileSync(join(folder, "Chart.yaml"), "apiVersion: v2\nname: c\nversion: 1.0.0\n");
  writeFileSync(join(folder, "values.yaml"), JSON.stringify({ json: JSON.stringify(data) }));
  const lines = templates.map((template, at) => {
    // Named templates are shared by a whole chart.
    const own = template.replace(/\b(define|template|block) "/g, `$&${at}-`);
    writeFileSync(join(folder, "templates", `_${at}.tpl`), withDefaultMissingKey(own));
    return `r${at}: "{{ include "c/templates/_${at}.tpl" (mustFromJson .Values.json) | b64enc }}"\n`;
  });
  const header = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: c\n";
  writeFileSync(join(folder, "templates", "results.yaml"), header + lines.join(""));
}

function helm(prepare: (folder: string) => string[]) {
  const home = mkdtempSync(join(tmpdir(), "ironherd-helm-"));
  try {
    const env = { HOME: home, KUBECONFIG: "/dev/null" };
    return spawnSync(programPath("helm", "helm"), prepare(home), {
      cwd: home,
      env,
      encoding: "utf8",
      maxBuffer: 2 ** 26,
    });
  } finally {
    rmSync(home, { recursive: true, force: true });
  }
}

/** Renders them all in one `helm template`, and throws if Helm refuses any. */
export function renderWithHelm(templates: string[], data: unknown): string[] {
  const { status, stdout, stderr } = helm((home) => {
    writeChart(join(home, "c"), templates, data);
    return ["template", "./c"];
  });
  if (status !== 0) throw new Error(`Helm refused ${templates[Number(/_(\d+)\.tpl/.exec(stderr)?.[1])]}\n${stderr}`);
  return [...stdout.matchAll(/^r\d+: "(.*)"$/gm)].map((match) => Buffer.from(match[1], "base64").toString());
}

/**
 * Those of the templates that Helm does not refuse. `helm template` stops at the first error, so this uses `helm lint`,
 * which runs the same engine on many charts, except that it ignores `fail`.
 */
export function acceptedByHelm(templates: string[], data: unknown): string[] {
  const { stdout } = helm((home) => {
    for (const [at, template] of templates.entries()) writeChart(join(home, `c${at}`), [template], data);
    return ["lint", ...templates.map((_, at) => `c${at}`)];
  });
  const reports = stdout.split(/^==> Linting .*$/m).slice(1);
  if (reports.length !== templates.length) throw new Error(`Helm did not lint every chart:\n${stdout}`);
  return templates.filter((_, at) => !/\[ERROR\][^]*_0\.tpl/.test(reports[at]));
}
