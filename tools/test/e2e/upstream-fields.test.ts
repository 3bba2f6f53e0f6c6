import { readFileSync } from "node:fs";
import { join } from "node:path";
import { crdOf, Registry } from "@ironherd/core";
import aws from "@ironherd/provider-aws";
import openstack from "@ironherd/provider-openstack";
import { needs, sharedFolder } from "@ironherd/tools";
import { expect, test } from "vitest";
import { parse } from "yaml";

/** Fields that one schema has and the other neither implements nor refuses by name. */
function lacking(ours, theirs, path) {
  if (!ours) return [path];
  if (ours.description?.startsWith("Not implemented")) return [];
  // Variables' schemas are checked by their own code, and machine pools are refused where a Cluster uses one.
  if (/openAPIV3Schema$|^spec.workers.machinePools$/.test(path)) return [];
  if (theirs.items) return lacking(ours.items, theirs.items, `${path}[]`);
  return Object.entries(theirs.properties ?? {}).flatMap(([key, field]) =>
    lacking(ours.properties?.[key], field, `${path}.${key}`),
  );
}

needs("shared")("beside upstream's CRDs", () => {
  test.for(
    new Registry([aws, openstack]).kinds.filter(
      ({ group, kind }) => group !== "ironherd.io" && !/^OpenStackServer$|ClusterTemplate$/.test(kind),
    ),
  )("$kind has the same names, and knows every field of the spec", (kind) => {
    const folder = kind.kind === "ClusterClass" ? "classes" : "crds";
    const theirs = parse(
      readFileSync(join(sharedFolder(), `upstream/${folder}/${kind.group}_${kind.plural}.yaml`), "utf8"),
    ).spec;
    const ours = crdOf(kind).spec;
    const [mine, upstream] = [ours, theirs].map(({ versions }) => versions.find(({ storage }) => storage));
    expect([ours.names, ours.scope, mine.name, mine.subresources?.scale]).toEqual([
      theirs.names,
      theirs.scope,
      upstream.name,
      upstream.subresources?.scale,
    ]);
    const [ourSpec, theirSpec] = [mine, upstream].map(({ schema }) => schema.openAPIV3Schema.properties.spec);
    // The contract lets every template have metadata, though not every provider's does.
    const added = lacking(theirSpec, ourSpec, "spec").filter((path) => path !== "spec.template.metadata");
    expect([lacking(ourSpec, theirSpec, "spec"), added]).toEqual([[], []]);
  });
});
