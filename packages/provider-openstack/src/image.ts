// Images that the OpenStack Resource Controller (ORC) uploads, and that `image.imageRef` names.

import {
  type Client,
  type Condition,
  conditionOf,
  isTrue,
  type KubeObject,
  ProviderError,
  type ResourceType,
} from "@ironherd/core/provider";
import type { OpenStackMachineSpec } from "./api/machine.ts";

export const OrcImage: ResourceType<KubeObject & { status?: { id?: string; conditions?: Condition[] } }> = {
  group: "openstack.k-orc.cloud",
  version: "v1alpha1",
  kind: "Image",
  plural: "images",
  namespaced: true,
  hasStatus: true,
};

/** Puts the ID of the referenced Image in place of `imageRef`. Throws while it has none, so that the caller waits. */
export async function withImageID(spec: OpenStackMachineSpec, objects: Client, namespace: string | undefined) {
  const name = spec.image.imageRef?.name;
  if (name === undefined) return spec;
  const image = await objects.fetch(OrcImage, { namespace, name });
  if (image?.status?.id && isTrue(image, "Available")) return { ...spec, image: { id: image.status.id } };
  const state = image
    ? `is not available: ${conditionOf(image, "Available")?.message || "ORC has not reconciled it yet"}`
    : "does not exist: create it, or choose the image by id or filter";
  throw new ProviderError("Transient", `Waiting for the Image ${name} in ${OrcImage.group}, which ${state}`);
}
