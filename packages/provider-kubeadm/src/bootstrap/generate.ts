// Decides whether a Machine runs `kubeadm init` or `kubeadm join`, and generates its bootstrap data.

import {
  type BootstrapContext,
  Cluster,
  type ContractObject,
  type GeneratedData,
  Machine,
  messageOf,
  type Read,
  renderTemplate,
  Secret,
  secretBytes,
  type Waiting,
} from "@ironherd/core/provider";
import { versionProblems } from "../api/checks.ts";
import type { ConfigSpec, FromSecret } from "../api/config.ts";
import { KubeadmControlPlane } from "../api/kinds.ts";
import { isSupported, minorOf, SUPPORTED } from "../api/version.ts";
import { ensureKeyPairs, pinsOf, placesOf, readKeyPair } from "../pki/secrets.ts";
import { annotatedPort, KUBEADM_PORT } from "./bind-port.ts";
import type { Boot, File } from "./boot.ts";
import { cloudConfig } from "./cloud-config.ts";
import { withCloud } from "./cloud.ts";
import { discoveryFiles } from "./discovery-file.ts";
import { addressOf, clusterDocument, initDocument, joinDocument, type Target } from "./documents.ts";
import { ignition } from "./ignition.ts";
import { acquireInitLock } from "./init-lock.ts";
import { newToken } from "./tokens.ts";
import { toYaml } from "./yaml.ts";

async function readSecret({ objects, cluster }: BootstrapContext, { secret: { name, key } }: FromSecret) {
  const secret = await objects.get(Secret, { namespace: cluster.namespace, name });
  const content = secretBytes(secret, key);
  if (!content) throw new Error(`The Secret ${name} ${secret ? `has no key "${key}"` : "does not exist"}`);
  return content;
}

async function rendered(path: string, template: Buffer, { read, cluster }: BootstrapContext): Promise<Buffer> {
  const ref = cluster.spec.controlPlaneRef;
  const controlPlane =
    ref &&
    (await read?.get<ContractObject>(
      { group: ref.apiGroup, kind: ref.kind },
      { namespace: cluster.namespace, name: ref.name },
    ));
  const version = controlPlane?.spec?.version;
  const text = await renderTemplate(template.toString(), version ? { controlPlane: { version } } : {}).catch(
    (error: unknown) => Promise.reject(new Error(`The template of the file ${path} fails: ${messageOf(error)}`)),
  );
  return Buffer.from(text);
}

const declaredFiles = ({ files = [] }: ConfigSpec, context: BootstrapContext) =>
  Promise.all(
    files.map(async (file): Promise<File> => {
      const { path, owner, permissions, append, content = "", contentFrom, contentFormat, encoding } = file;
      const raw = contentFrom ? await readSecret(context, contentFrom) : Buffer.from(content);
      const given = contentFormat === "Template" ? await rendered(path, raw, context) : raw;
      const decoded = encoding?.endsWith("base64") ? Buffer.from(given.toString(), "base64") : given;
      return {
        path,
        owner,
        permissions,
        append,
        content: decoded,
        gzipped: encoding?.startsWith("gzip"),
        literal: !!encoding,
      };
    }),
  );

const declaredUsers = ({ users = [] }: ConfigSpec, context: BootstrapContext) =>
  Promise.all(
    users.map(async ({ passwdFrom, ...user }) =>
      passwdFrom ? { ...user, passwd: (await readSecret(context, passwdFrom)).toString().trim() } : user,
    ),
  );

async function certificateFiles({ clusterConfiguration = {} }: ConfigSpec, { objects, cluster }: BootstrapContext) {
  const files: File[] = [];
  const add = (path: string, pem: string, permissions: string) =>
    files.push({ path, content: Buffer.from(pem), owner: "root:root", permissions });
  for (const [purpose, place] of placesOf(clusterConfiguration)) {
    const { certificate, key } = await readKeyPair(objects, cluster, purpose);
    add(place.certificate, certificate, "0640");
    if (key && place.key) add(place.key, key, "0600");
  }
  return files;
}

interface Role {
  action: Boot["action"];
  documents: object[];
  token?: string;
}

async function init(spec: ConfigSpec, target: Target, context: BootstrapContext): Promise<Role | Waiting> {
  const { objects, cluster, machine, clock } = context;
  if (!machine.controlPlane) return { waitingFor: "Waiting for the control plane to start" };
  const refused = await acquireInitLock(context);
  if (refused) return refused;
  await ensureKeyPairs(objects, cluster, spec.clusterConfiguration ?? {}, clock.now());
  return { action: "init", documents: [clusterDocument(spec, target), initDocument(spec, target)] };
}

const versionsOf = ({ metadata, spec, status }: KubeadmControlPlane) => ({
  name: metadata.name,
  declared: spec.version,
  running: status?.version,
});

/** A kubelet must never be newer than an API server. */
const skewOf = ({ name, declared }: ReturnType<typeof versionsOf>, version: string) =>
  minorOf(declared) < minorOf(version)
    ? `${version} is newer than the control plane's ${declared}: first raise spec.version of KubeadmControlPlane ${name}, one minor version at a time`
    : undefined;

export async function versionSkew(version: string | undefined, { metadata, spec }: Cluster, read: Read) {
  const { kind, name = "" } = spec.controlPlaneRef ?? {};
  const controlPlane =
    kind === KubeadmControlPlane.kind
      ? await read.get(KubeadmControlPlane, { namespace: metadata.namespace, name })
      : undefined;
  return controlPlane && version !== undefined ? skewOf(versionsOf(controlPlane), version) : undefined;
}

async function join(spec: ConfigSpec, target: Target, context: BootstrapContext): Promise<Role | Waiting> {
  const { objects, cluster, machine } = context;
  const { kind, name = "" } = cluster.spec.controlPlaneRef ?? {};
  if (kind === KubeadmControlPlane.kind && !machine.controlPlane) {
    const versions = await objects.view(KubeadmControlPlane, { namespace: cluster.namespace, name }, versionsOf);
    const [skew, running] = [versions && skewOf(versions, target.version), versions?.running];
    if (skew) return { waitingFor: skew };
    if (running && minorOf(running) < minorOf(target.version)) {
      return { waitingFor: `Waiting for the control plane to go from ${running} to ${target.version}` };
    }
  }
  const { file, bootstrapToken } = spec.joinConfiguration?.discovery ?? {};
  const pinned = file ?? bootstrapToken?.caCertHashes?.length ?? bootstrapToken?.unsafeSkipCAVerification;
  const pins = pinned ? [] : pinsOf((await readKeyPair(objects, cluster, "ca")).certificate);
  const token = file || bootstrapToken?.token ? undefined : newToken();
  return {
    action: "join",
    token,
    documents: [joinDocument(spec, target, { controlPlane: machine.controlPlane, token, pins })],
  };
}

async function inheritedPort({ objects, cluster, machine: { name, controlPlane } }: BootstrapContext) {
  const ref = { namespace: cluster.namespace, name };
  const machine = controlPlane ? await objects.get(Machine, ref) : undefined;
  const port = machine && annotatedPort(machine, cluster);
  return port === KUBEADM_PORT ? undefined : port;
}

export async function generate(declared: ConfigSpec, context: BootstrapContext): Promise<GeneratedData | Waiting> {
  const { cluster, machine } = context;
  const { version = "" } = machine;
  if (!isSupported(version)) return { waitingFor: `Machine ${machine.name} needs a spec.version of ${SUPPORTED}` };
  const [problem] = versionProblems(declared, version);
  if (problem) return { waitingFor: `spec.${problem.path.join(".")} ${problem.message}` };
  if (!addressOf(cluster.spec)) return { waitingFor: `Cluster ${cluster.name} has no spec.controlPlaneEndpoint` };

  const spec = withCloud(declared, await context.cloud(), version);
  const target = { cluster, version, bindPort: await inheritedPort(context) };
  const role = await (cluster.controlPlaneInitialized ? join : init)(spec, target, context);
  if ("waitingFor" in role) return role;
  const boot: Boot = {
    ...spec,
    files: [
      ...(machine.controlPlane ? await certificateFiles(spec, context) : []),
      ...(await declaredFiles(spec, context)),
      ...(role.action === "join" ? await discoveryFiles(spec, context) : []),
    ],
    users: await declaredUsers(spec, context),
    action: role.action,
    kubeadmConfiguration: role.documents.map(toYaml).join("---\n"),
  };
  const { format = "cloud-config" } = spec;
  return { format, value: Buffer.from((format === "ignition" ? ignition : cloudConfig)(boot)), credential: role.token };
}
