import { isUtf8 } from "node:buffer";
import {
  defineBootstrapConfig,
  defineControlPlane,
  defineTemplate,
  durationToSeconds,
  type Manifest,
  type ObjectOf,
  type Problem,
  type Reference,
  type Secret,
  secretBytes,
} from "@ironherd/core/provider";
import * as z from "zod";
import { configProblems, under, versionProblems } from "./checks.ts";
import { configSpec, secretsOf } from "./config.ts";
import { jinjaFaults, notJinja } from "./jinja.ts";
import { seconds } from "./kubeadm.ts";
import { transitions } from "./transitions.ts";
import { configFromV1beta1 } from "./v1beta1.ts";
import { isSupported, SUPPORTED } from "./version.ts";

export const KubeadmConfig = defineBootstrapConfig({
  version: "v1beta2",
  kind: "KubeadmConfig",
  description: "How one Machine starts or joins a cluster with kubeadm. It is read once, when the data is made.",
  spec: configSpec.default({}),
  check: ({ spec }) => under(["spec"], configProblems(spec)),
  convertsFrom: {
    v1beta1: [...configFromV1beta1("spec"), { from: "status.ready", to: "status.initialization.dataSecretCreated" }],
  },
});

export const KubeadmConfigTemplate = defineTemplate(KubeadmConfig);

const rollout = z.object({
  after: z.iso.datetime({ offset: true }).optional().describe("Once this time has come, replaces older Machines."),
  before: z
    .object({ certificatesExpiryDays: z.int32().min(7).optional() })
    .optional()
    .describe("Replaces a Machine this many days before its certificates expire."),
  strategy: z
    .object({
      type: z.enum(["RollingUpdate"]).optional(),
      rollingUpdate: z
        .object({
          maxSurge: z
            .custom<number | string>((value) => /^[01]$/.test(String(value)), "must be 0 or 1")
            .meta({ "x-kubernetes-int-or-string": true })
            .optional(),
        })
        .optional(),
    })
    .optional(),
});

const remediation = z.object({
  maxRetry: z
    .int32()
    .min(0)
    .optional()
    .describe("How often a replacement that fails too is replaced. No limit unless set."),
  retryPeriodSeconds: seconds.describe("The least time between two such repairs."),
  minHealthyPeriodSeconds: seconds.describe("After this long a failure counts as a new one: an hour unless set."),
});

export const lastRemediation = z.object({ machine: z.string(), time: z.string(), retryCount: z.int32() });

export const KubeadmControlPlane = defineControlPlane({
  version: "v1beta2",
  kind: "KubeadmControlPlane",
  shortNames: ["kcp"],
  description: "A cluster's control-plane Machines, which kubeadm sets up and which are replaced one at a time.",
  spec: { kubeadmConfigSpec: configSpec.default({}), rollout: rollout.optional(), remediation: remediation.optional() },
  status: { lastRemediation: lastRemediation.optional() },
  immutable: ["controlPlaneEndpoint", "certificatesDir"].map(
    (field) => `kubeadmConfigSpec.clusterConfiguration.${field}`,
  ),
  transitions,
  check: ({ spec }): Problem[] => controlPlaneProblems(spec),
  convertsFrom: {
    v1beta1: [
      ...configFromV1beta1("spec.kubeadmConfigSpec"),
      { from: "spec.rolloutAfter", to: "spec.rollout.after" },
      { from: "spec.rolloutBefore", to: "spec.rollout.before" },
      { from: "spec.rolloutStrategy", to: "spec.rollout.strategy" },
      { from: "spec.remediationStrategy", to: "spec.remediation" },
      ...["retryPeriod", "minHealthyPeriod"].map((field) => ({
        from: `spec.remediation.${field}`,
        to: `spec.remediation.${field}Seconds`,
        convert: durationToSeconds,
      })),
    ],
  },
});

export type KubeadmControlPlane = ObjectOf<typeof KubeadmControlPlane>;
export type ControlPlaneSpec = z.output<typeof KubeadmControlPlane.spec>;

export const maxSurgeOf = (spec: ControlPlaneSpec) => Number(spec.rollout?.strategy?.rollingUpdate?.maxSurge ?? 1);

export const hasExternalEtcd = ({ kubeadmConfigSpec }: ControlPlaneSpec) =>
  kubeadmConfigSpec.clusterConfiguration?.etcd?.external !== undefined;

export const certificateDaysOf = ({ kubeadmConfigSpec }: ControlPlaneSpec) =>
  kubeadmConfigSpec.clusterConfiguration?.certificateValidityPeriodDays ?? 365;

function controlPlaneProblems(spec: ControlPlaneSpec): Problem[] {
  const { replicas, version, kubeadmConfigSpec: config } = spec;
  const rules: [broken: boolean, field: string, message: string][] = [
    [!isSupported(version), "version", `must be ${SUPPORTED}`],
    [replicas % 2 === 0 && !hasExternalEtcd(spec), "replicas", "must be odd, since each Machine runs a member of etcd"],
    [
      maxSurgeOf(spec) === 0 && replicas < 3,
      "rollout.strategy.rollingUpdate.maxSurge",
      "can be 0 only with 3 replicas or more",
    ],
    [
      (spec.rollout?.before?.certificatesExpiryDays ?? 0) >= certificateDaysOf(spec),
      "rollout.before.certificatesExpiryDays",
      "must be less than the days for which certificates are valid",
    ],
  ];
  return [
    ...rules.flatMap(([broken, field, message]) => (broken ? [{ path: ["spec", ...field.split(".")], message }] : [])),
    ...under(["spec", "kubeadmConfigSpec"], [...configProblems(config), ...versionProblems(config, version)]),
  ];
}

const CONFIG_PATHS: Record<string, string[]> = {
  [KubeadmConfig.kind]: ["spec"],
  [KubeadmConfigTemplate.kind]: ["spec", "template", "spec"],
  [KubeadmControlPlane.kind]: ["spec", "kubeadmConfigSpec"],
};

/** Bytes that are not text travel encoded. */
const jinjaWarnings = (content: Buffer | undefined) =>
  content && isUtf8(content) ? jinjaFaults([content.toString()]).map(notJinja) : [];

export function referencesOf(object: Manifest): Reference[] {
  const at = CONFIG_PATHS[object.kind] ?? [];
  const written = at.reduce<unknown>((value, key) => (value as Record<string, unknown> | undefined)?.[key], object);
  const secrets = secretsOf(configSpec.safeParse(written).data ?? {}).map(
    ({ name, key, path, rendered }): Reference => ({
      group: "",
      kind: "Secret",
      name,
      path: [...at, ...path],
      mayComeLater: true,
      warnings: rendered ? (secret) => jinjaWarnings(secretBytes(secret as Secret, key)) : undefined,
    }),
  );
  const template = KubeadmControlPlane.spec.safeParse(object.spec).data?.machineTemplate.spec.infrastructureRef;
  if (!template) return secrets;
  const path = ["spec", "machineTemplate", "spec", "infrastructureRef"];
  return [...secrets, { group: template.apiGroup, kind: template.kind, name: template.name, path }];
}
