// Rules of a KubeadmConfig's spec that span fields. Paths are from the spec.

import { formatProblem, type Problem } from "@ironherd/core/provider";
import type { ConfigSpec } from "./config.ts";
import { readContainerLinuxConfig } from "./container-linux.ts";
import { jinjaFaults, notJinja } from "./jinja.ts";
import { readsV1beta4 } from "./version.ts";

type Path = Problem["path"];

export function leaves(value: unknown, path: Path = []): [Path, unknown][] {
  if (typeof value !== "object" || value === null) return value === undefined ? [] : [[path, value]];
  return Object.entries(value).flatMap(([key, field]) =>
    leaves(field, [...path, Array.isArray(value) ? Number(key) : key]),
  );
}

/** One problem for each field whose dotted path begins with a match of `where`. */
function refuse(spec: ConfigSpec, where: RegExp, message: string): Problem[] {
  const fields = new Map<string, Path>();
  for (const [path] of leaves(spec)) {
    const field = where.exec(path.join("."))?.[0];
    if (field) fields.set(field, path.slice(0, field.split(".").length));
  }
  return [...fields.values()].map((path) => ({ path, message }));
}

const CLOUD_INIT_ONLY =
  /^(bootCommands|diskSetup\.(partitions\.\d+\.diskLayout|filesystems\.\d+\.(partition|replaceFS)))\b/;

function ignitionProblems(spec: ConfigSpec): Problem[] {
  const { files = [], mounts = [], diskSetup } = spec;
  const at = <T>(items: T[] | undefined, path: Path, isWrong: (item: T) => unknown, message: string) =>
    (items ?? []).flatMap((item, index) => (isWrong(item) ? [{ path: [...path, index], message }] : []));
  const unfilled = leaves(spec).filter(
    ([[field], value]) => String(field).endsWith("Configuration") && String(value).includes("{{"),
  );
  return [
    ...refuse(spec, CLOUD_INIT_ONLY, "needs cloud-init, so it cannot go with format: ignition"),
    ...at(
      diskSetup?.partitions,
      ["diskSetup", "partitions"],
      (disk) => disk.tableType === "mbr",
      "must be gpt for Ignition",
    ),
    ...at(files, ["files"], ({ path }) => !path.startsWith("/"), "needs an absolute path"),
    ...at(mounts, ["mounts"], (fields) => fields.length < 2, "needs a device and a mount point"),
    ...unfilled.map(([path]) => ({ path, message: "has {{ ... }}, which Ignition leaves as it is", warning: true })),
  ];
}

/** In the order in which they stand in the user data. A file with an encoding is not rendered. */
function cloudInitProblems({
  bootCommands,
  files,
  preKubeadmCommands,
  postKubeadmCommands,
  ...rest
}: ConfigSpec): Problem[] {
  const { clusterConfiguration, initConfiguration, joinConfiguration, ignition: _unused, ...last } = rest;
  const texts = leaves({
    bootCommands,
    files: files?.map((file) => (file.encoding || file.contentFormat === "Template" ? { path: file.path } : file)),
    clusterConfiguration,
    initConfiguration,
    joinConfiguration,
    preKubeadmCommands,
    postKubeadmCommands,
    ...last,
  });
  return jinjaFaults(texts.map(([, value]) => String(value))).map((fault) => ({
    path: texts[fault.index]![0],
    message: notJinja(fault),
    warning: true,
  }));
}

function containerLinuxProblems({ format, ignition }: ConfigSpec): Problem[] {
  const { additionalConfig, strict } = ignition?.containerLinuxConfig ?? {};
  const path = ["ignition", "containerLinuxConfig", "additionalConfig"];
  if (!additionalConfig) return [];
  if (format !== "ignition") return [{ path, message: "needs format: ignition" }];
  return readContainerLinuxConfig(additionalConfig, strict).problems.map((problem) => ({
    ...problem,
    path,
    message: problem.path.length > 0 ? `at ${formatProblem(problem)}` : problem.message,
  }));
}

const inactiveUsers = ({ users = [] }: ConfigSpec): Problem[] =>
  users.flatMap(({ inactive }, index) => {
    const message = "has no effect, as with Cluster API: leave out the user's keys and password instead";
    return inactive ? [{ path: ["users", index, "inactive"], message, warning: true }] : [];
  });

export function configProblems(spec: ConfigSpec): Problem[] {
  const paths = spec.files?.map(({ path }) => path) ?? [];
  const repeated = paths.flatMap((path, index) => (paths.indexOf(path) < index ? [index] : []));
  return [
    ...repeated.map((index) => ({ path: ["files", index, "path"], message: "is that of an earlier file" })),
    ...(spec.format === "ignition" ? ignitionProblems(spec) : cloudInitProblems(spec)),
    ...containerLinuxProblems(spec),
    ...inactiveUsers(spec),
  ];
}

const V1BETA4_ONLY =
  /^(clusterConfiguration\.(encryptionAlgorithm|certificateValidityPeriodDays|[\w.]+\.extraEnvs)|\w+\.nodeRegistration\.imagePullSerial|\w+\.timeouts\.(discovery|etcdAPICall|kubeletHealthCheck|kubernetesAPICall)Seconds)\b/;

/** What the kubeadm of this version has no field for. */
export const versionProblems = (spec: ConfigSpec, version: string): Problem[] =>
  readsV1beta4(version) ? [] : refuse(spec, V1BETA4_ONLY, "needs Kubernetes v1.31 or later");

export const under = (path: Path, problems: Problem[]) =>
  problems.map((problem) => ({ ...problem, path: [...path, ...problem.path] }));
