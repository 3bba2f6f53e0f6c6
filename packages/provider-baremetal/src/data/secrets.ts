// Secrets that the provider makes. One of the same name that the owner does not own is never touched.

import { controlledBy, type KubeObject, type Client, ProviderError, Secret } from "@ironherd/core/provider";

const isOwn = ({ metadata }: Secret, owner: KubeObject) =>
  metadata.ownerReferences?.some(({ kind, name }) => kind === owner.kind && name === owner.metadata.name) ?? false;

export async function keepSecret(objects: Client, owner: KubeObject, name: string, values: Record<string, string>) {
  const ref = { namespace: owner.metadata.namespace, name };
  const data = Object.fromEntries(
    Object.entries(values).map(([key, text]) => [key, Buffer.from(text).toString("base64")]),
  );
  const ownerReferences = [controlledBy(owner)];
  const existing = await objects.fetch(Secret, ref);
  if (existing && !isOwn(existing, owner))
    throw new ProviderError(
      "InvalidSpec",
      `The Secret ${name} is someone else's, and ${owner.kind} ${owner.metadata.name} needs its name`,
    );
  if (existing) await objects.patch(Secret, existing, { metadata: { ownerReferences }, data });
  else await objects.create(Secret, { metadata: { ...ref, ownerReferences }, data });
}

export async function removeSecret(objects: Client, owner: KubeObject, name: string): Promise<void> {
  const secret = await objects.fetch(Secret, { namespace: owner.metadata.namespace, name });
  if (secret && isOwn(secret, owner)) await objects.delete(Secret, secret);
}
