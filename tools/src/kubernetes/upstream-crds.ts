import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { parse } from "yaml";
import { eventually } from "../eventually.ts";
import { sharedFolder } from "../folders.ts";
import type { ApiRequest } from "./client.ts";

const DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

interface Definition {
  metadata: { name: string };
  spec: { group: string; names: { plural: string }; versions: { name: string; served: boolean }[] };
  status?: { conditions?: { type: string; status: string }[] | null };
}

/** Installs `shared/upstream/crds/<stem>.yaml`. One that is already installed is left as it is. */
export async function installUpstreamCrd(request: ApiRequest, stem: string): Promise<void> {
  const shared = sharedFolder();
  if (!shared) throw new Error('Upstream CRDs are in the shared folder: guard the suite with needs("shared")');
  const definition = parse(await readFile(join(shared, "upstream/crds", `${stem}.yaml`), "utf8")) as Definition;

  const { status, body } = await request("POST", DEFINITIONS, definition);
  if (status !== 201 && status !== 409) throw new Error(`${stem} was refused: ${JSON.stringify(body)}`);
  await eventually(`${stem} to be established`, () => isEstablished(request, definition));
  await eventually(`${stem} to be served`, () => isServed(request, definition));
}

async function isEstablished(request: ApiRequest, { metadata }: Definition): Promise<boolean> {
  const { body } = await request<Definition>("GET", `${DEFINITIONS}/${metadata.name}`);
  return (body.status?.conditions ?? []).some(({ type, status }) => type === "Established" && status === "True");
}

/** Discovery lags behind the Established condition, and kubectl relies on it. */
async function isServed(request: ApiRequest, { spec }: Definition): Promise<boolean> {
  for (const version of spec.versions.filter(({ served }) => served)) {
    const path = `/apis/${spec.group}/${version.name}`;
    const { body } = await request<{ resources?: { name: string }[] }>("GET", path);
    if (!body.resources?.some(({ name }) => name === spec.names.plural)) return false;
    if ((await request("GET", `${path}/${spec.names.plural}?limit=1`)).status !== 200) return false;
  }
  return true;
}
