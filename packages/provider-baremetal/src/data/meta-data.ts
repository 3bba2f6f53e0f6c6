import type { Metal3DataTemplateSpec } from "../api/data-template.ts";
import { standardMetaData } from "./files.ts";
import { annotationAt, missing, macOf, poolOf, type Sources } from "./sources.ts";

/** A label or an annotation that is missing is empty, as in Metal3. */
export function renderMetaData(template: Metal3DataTemplateSpec["metaData"] = {}, sources: Sources, index: number) {
  const { baremetalhost: host, metal3machine } = sources;
  const { namespace = "", name } = host.metadata;
  const data: Record<string, string> = { providerid: `${namespace}/${name}/${metal3machine.metadata.name}` };
  const fill = <Entry extends { key: string }>(entries: Entry[] = [], valueOf: (entry: Entry) => string | number) => {
    for (const entry of entries) data[entry.key] = String(valueOf(entry));
  };
  const pool = (entry: { name: string }) => poolOf(sources, entry.name);

  fill(template.fromHostInterfaces, (entry) =>
    entry.fromBootMAC ? (host.spec.bootMACAddress ?? missing("no bootMACAddress")) : macOf(sources, entry.interface),
  );
  fill(template.ipAddressesFromPool, (entry) => pool(entry).address().address);
  fill(template.prefixesFromPool, (entry) => pool(entry).address().prefix);
  fill(template.gatewaysFromPool, (entry) => pool(entry).gateway());
  fill(template.dnsServersFromPool, (entry) => pool(entry).dns().join(","));
  fill(
    template.indexes,
    ({ prefix = "", suffix = "", offset = 0, step }) => `${prefix}${offset + index * (step || 1)}${suffix}`,
  );
  fill(template.namespaces, () => namespace);
  fill(template.objectNames, ({ object }) => sources[object].metadata.name);
  fill(template.fromLabels, ({ object, label }) => sources[object].metadata.labels?.[label] ?? "");
  fill(template.fromAnnotations, (entry) => annotationAt(sources, entry) ?? "");
  fill(template.strings, ({ value }) => value);

  const hostname = data["local-hostname"] ?? data.local_hostname ?? name;
  return { ...standardMetaData(host), "local-hostname": hostname, local_hostname: hostname, ...data };
}
