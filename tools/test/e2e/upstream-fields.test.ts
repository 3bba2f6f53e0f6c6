import { crdOf, Registry } from "@ironherd/core";
import aws from "@ironherd/provider-aws";
import openstack from "@ironherd/provider-openstack";
import { needs } from "@ironherd/tools";
import { expect, test } from "vitest";
import { upstreamCrd } from "../support/from-schema.ts";

/** Fields that one schema has and the other neither implements nor refuses by name. */
function lacking(ours, theirs, path) {
  if (!ours) return [path];
  if (ours.description?.startsWith("Not implemented")) return [];
  // Variables' schemas are checked by their own code.
  if (path.endsWith("openAPIV3Schema")) return [];
  if (theirs.items) return lacking(ours.items, theirs.items, `${path}[]`);
  return Object.entries(theirs.properties ?? {}).flatMap(([key, field]) =>
    lacking(ours.properties?.[key], field, `${path}.${key}`),
  );
}

const ADDED = [
  // The contract lets every template have metadata, though not every provider's does.
  "spec.template.metadata",
  // Metal3's example class has this field of v1beta1 under v1beta2.
  "spec.controlPlane.machineHealthCheck",
];

needs("shared")("beside upstream's CRDs", () => {
  test.for(
    new Registry([aws, openstack]).kinds.filter(
      ({ group, kind }) =>
        group !== "ironherd.io" && !/^OpenStack(Server|FloatingIPPool)$|(Cluster|Pool)Template$/.test(kind),
    ),
  )("$kind has the same names, and knows every field of the spec", (kind) => {
    const theirs = upstreamCrd(kind).spec;
    const ours = crdOf(kind).spec;
    const [mine, upstream] = [ours, theirs].map(({ versions }) => versions.find(({ storage }) => storage));
    expect([ours.names, ours.scope, mine.name, mine.subresources?.scale]).toEqual([
      theirs.names,
      theirs.scope,
      upstream.name,
      upstream.subresources?.scale,
    ]);
    const [ourSpec, theirSpec] = [mine, upstream].map(({ schema }) => schema.openAPIV3Schema.properties.spec);
    const added = lacking(theirSpec, ourSpec, "spec").filter((path) => !ADDED.includes(path));
    expect([lacking(ourSpec, theirSpec, "spec"), added]).toEqual([[], []]);
  });
});
