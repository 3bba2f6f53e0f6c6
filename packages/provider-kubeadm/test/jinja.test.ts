import { prepareManifests } from "@ironherd/core";
import { needs, readAsCloudInit } from "@ironherd/tools";
import fc from "fast-check";
import { expect, test } from "vitest";
import { run } from "../../../tools/src/process/run.ts";
import { programPath } from "../../../tools/src/services/locate.ts";
import { sourceOf } from "../../core/test/support/fleet.ts";
import { configProblems } from "../src/api/checks.ts";
import { cloudConfig } from "../src/bootstrap/cloud-config.ts";
import { kubeadmCluster, kubeadmFleet, secret, workers } from "./support/fleet.ts";

const CRICTL = "crictl inspect -o go-template --template '{{.status.state}}' x";
const dataWith = (preKubeadmCommands) =>
  cloudConfig({ action: "join", files: [], users: [], kubeadmConfiguration: "", preKubeadmCommands });
const warns = (preKubeadmCommands) => configProblems({ preKubeadmCommands }).length > 0;

test("up and plan name each field that is no Jinja, with the escape and without its text", async () => {
  const fleet = await kubeadmFleet();
  const files = [
    { path: "/a", content: "fine\n{{ $hunter2 }}" },
    { path: "/b", contentFrom: { secret: { name: "extras", key: "bad" } } },
    { path: "/c", contentFrom: { secret: { name: "extras", key: "good" } } },
  ];
  const objects = [
    ...kubeadmCluster({ kubeadmConfigSpec: { preKubeadmCommands: ["true", CRICTL] } }),
    ...workers({ files }),
    secret("extras", { bad: "{{ .hunter2 }}", good: "{{ local_hostname }}" }),
  ];
  const messages = (await prepareManifests([sourceOf(objects)], fleet)).warnings.map(({ message }) => message);
  expect(messages).toEqual([
    expect.stringMatching(/spec.kubeadmConfigSpec.preKubeadmCommands\[1\] .*\{% raw %\}/),
    expect.stringMatching(/files\[0\].content .*line 2/),
    expect.stringContaining("files[1].contentFrom"),
  ]);
  expect(messages.join()).not.toContain("hunter2");
});

test("what cloud-init does not render gets no warning", () => {
  expect(configProblems({ format: "ignition", preKubeadmCommands: [CRICTL] })).toEqual([]);
  expect(configProblems({ files: [{ path: "/a", content: CRICTL, encoding: "gzip" }] })).toEqual([]);
});

/** cloud-init's renderer, which hides its cause of failure, and the parser under it. */
const JUDGE = `
import json, sys, jinja2
from cloudinit.handlers.jinja_template import render_jinja_payload

def judge(text):
    try:
        jinja2.Environment(extensions=["jinja2.ext.do"]).parse(text)
        parses = True
    except jinja2.TemplateSyntaxError:
        parses = False
    try:
        renders = render_jinja_payload(text, "user-data", {"a": {"b": "x"}, "n": [1, 2]}) is not None
    except Exception:
        renders = False
    return {"parses": parses, "renders": renders}

json.dump([judge(text) for text in json.load(sys.stdin)], sys.stdout)
`;

const judge = async (lists) =>
  JSON.parse(
    await run(programPath("validators", "cloud-init-python"), ["-c", JUDGE], JSON.stringify(lists.map(dataWith))),
  );

needs("validators")("the Jinja check, compared with cloud-init", () => {
  test("it warns of exactly those commands that the renderer fails on", async () => {
    const lists = [
      CRICTL,
      "docker inspect -f '{{json .State}}' x",
      "docker ps --format '{{ range .Items }}{{ end }}'",
      "echo '{{ $labels.instance }} {{ index a \"b\" }}'",
      "echo '{{#each x}}{{/each}}'",
      "echo '{{ a.b }' '{{}}'",
      "printf '{%s}' x",
      "curl -w '{%{http_code}}'",
      "{% if a %} x",
      "{% endfor %}",
      "{% if .a %}{% endif %}",
      "{% raw %} {{ .a }}",
      "{% for x in n %}{% endif %}",
      `{% raw %}${CRICTL}{% endraw %}`,
      "echo {{ '{{' }}.a}} ${#list[@]} '{\"a\":{\"b\":1}}'",
      "{{ a.b | replace('x', \"}}\") | upper }} {{ a['b'][0:1] ~ 1.5 }} {{- n.0 -}} {{ missing }}",
      "{{ {'k': {'l': 1}}['k'] if 1 not in n and a is not none else -n[-1] }} {{ n | join(d=',') }}",
      "{% set x = 1 %}{% set y %}z{% endset %}{% for i in n if i is divisibleby 2 %}{{ i }}{% else %}{% endfor %}",
      ["{% if a.b == 'x' %}one", "{% elif n %}two", "{% endif %}"],
      ["{% raw %}", CRICTL, "{% endraw %}"],
    ].map((commands) => [commands].flat());
    const verdicts = await judge(lists);
    expect(lists.map((list) => [list, warns(list)])).toEqual(lists.map((list, at) => [list, !verdicts[at].renders]));
    const { config } = await readAsCloudInit(dataWith([`{% raw %}${CRICTL}{% endraw %}`]), { a: 1 });
    expect(config.runcmd[0]).toBe(CRICTL);
  });

  test("a command or a file that ends in a tag stays apart from what follows it", async () => {
    const files = [{ path: "/a", content: Buffer.from("x\n{% for i in [1] %}y{% endfor %}\n") }];
    const preKubeadmCommands = ["{% if true %}one{% endif %}", "{% raw %}two{% endraw %}"];
    const data = cloudConfig({ action: "join", files, users: [], kubeadmConfiguration: "", preKubeadmCommands });
    const { runcmd, write_files } = (await readAsCloudInit(data, { a: 1 })).config;
    expect(runcmd).toEqual(["one", "two", expect.stringMatching(/^kubeadm join/)]);
    expect(write_files.map(({ content }) => content)).toEqual(["x\ny\n", ""]);
  });

  test("it warns of no expression that Jinja parses, and of most others", async () => {
    const pieces = "a a n 1 1.5 's' . . , : = == - * | ( ) [ ] { } not in is if else and $ ~".split(" ");
    const expression = fc.array(fc.constantFrom(...pieces), { minLength: 1, maxLength: 6, size: "max" });
    const lists = fc.sample(expression, { numRuns: 1_000, seed: 1 }).map((words) => [`{{ ${words.join(" ")} }}`]);
    const verdicts = await judge(lists);
    const [valid, invalid] = [true, false].map((parses) => lists.filter((_, at) => verdicts[at].parses === parses));
    expect(valid.length).toBeGreaterThan(40);
    expect(valid.filter(warns)).toEqual([]);
    expect(invalid.filter(warns).length / invalid.length).toBeGreaterThan(0.9);
  });
});
