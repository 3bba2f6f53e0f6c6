// Flags that kubectl has too must print what kubectl prints.

import { needs } from "@ironherd/tools";
import { expect, onTestFinished, test, vi } from "vitest";
import { quickstartsOn } from "../support/both-stores.ts";
import { WORKERS } from "../support/quickstart.ts";

needs("kubernetes")("beside kubectl", () => {
  const open = quickstartsOn("kubernetes");

  test("get prints the same names and JSONPath results, and explain the same fields", async () => {
    const user = await open();
    const jsonPaths = [
      "{.items[*].metadata.name}",
      '{range .items[*]}{.metadata.name}{"\\t"}{.status.phase}{"\\n"}{end}',
      '{.items[0].status.conditions[?(@.type=="Ready")].status} and {.items[-1].spec.version}',
      "{.items[1:].metadata.labels.cluster\\.x-k8s\\.io/cluster-name}",
      "{.items[0].spec.bootstrap} {.items[0].status.addresses} {.items[0].metadata.generation}",
      "{..providerID}{.items[*].absent}",
      "{.items[?(@.metadata.generation>0)].kind} {.items[?(@.spec.version!='v1')]['kind']} {.items[?(@.spec.absent)].kind}",
    ];
    const selectors = [
      "cluster.x-k8s.io/control-plane",
      "!cluster.x-k8s.io/control-plane",
      "a!=b,cluster.x-k8s.io/cluster-name in (other, quickstart)",
      "a==b",
    ];
    const lines = [
      ["get md,machines -o name"],
      [`get cluster/quickstart ${WORKERS} -o name`],
      [`get ${WORKERS} -o jsonpath={.spec.replicas}`],
      ...selectors.map((selector) => ["get machines -o name -l", selector]),
      ...jsonPaths.map((path) => ["get machines -o", `jsonpath=${path}`]),
    ];
    for (const line of lines) expect.soft([line, await user.say(...line)]).toEqual([line, await user.kubectl(...line)]);

    const firstColumn = (table) => table.match(/^\S*/gm);
    expect(firstColumn(await user.say("get md,machines"))).toEqual(firstColumn(await user.kubectl("get md,machines")));
    const fieldsIn = (text) => text.match(/^(GROUP|KIND|VERSION|FIELD):.*|^ +\w+\t<.*/gm);
    for (const line of [
      "explain machinedeployment.spec.template.spec",
      "explain awsmachine.spec.nonRootVolumes --recursive",
    ])
      expect.soft(fieldsIn(await user.say(line))).toEqual(fieldsIn(await user.kubectl(line)));
  });

  test("label, annotate, patch and edit print the same, and leave the same", async () => {
    const [ours, theirs] = [await open({ workers: 0 }), await open({ workers: 0 })];
    vi.stubEnv("KUBE_EDITOR", (ours.environment.KUBE_EDITOR = "sed -i s/Oldest$/Newest/"));
    onTestFinished(() => void vi.unstubAllEnvs());
    const lines = [
      [`label ${WORKERS} a=1 b=2`],
      [`label ${WORKERS} a=1`],
      ["label md -l a=1 a=3 --overwrite"],
      [`label ${WORKERS} b-`],
      [`annotate ${WORKERS} note=x other=y`],
      [`annotate ${WORKERS} other-`],
      [`patch ${WORKERS} --type merge -p`, '{"spec": {"paused": true}}'],
      [`patch ${WORKERS} --type merge -p`, '{"spec": {"paused": true}}'],
      [`patch ${WORKERS} --type json -p`, '[{"op": "add", "path": "/spec/deletion", "value": {"order": "Oldest"}}]'],
      [`edit ${WORKERS}`],
      [
        `get ${WORKERS} -o`,
        "jsonpath={.metadata.labels} {.metadata.annotations.note}{.metadata.annotations.other} {.spec}",
      ],
    ];
    for (const line of lines)
      expect.soft([line, await ours.say(...line)]).toEqual([line, await theirs.kubectl(...line)]);
  });
});
