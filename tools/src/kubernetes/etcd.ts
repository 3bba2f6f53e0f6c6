// etcd's own API, through its JSON gateway.

async function post<Reply>(url: string, path: string, body: object): Promise<Reply> {
  const response = await fetch(`${url}/v3/${path}`, { method: "POST", body: JSON.stringify(body) });
  if (!response.ok) throw new Error(`etcd refused ${path}: ${await response.text()}`);
  return (await response.json()) as Reply;
}

/** Forgets all history before the present revision. */
export async function compact(url: string): Promise<void> {
  const { header } = await post<{ header: { revision: string } }>(url, "maintenance/status", {});
  await post(url, "kv/compaction", { revision: header.revision, physical: true });
}

/** One request, where the API server would start a cache for each kind that nobody has listed yet. */
export async function customObjectsOf(url: string, group: string): Promise<object[]> {
  // "0" is the character after "/".
  const range = { key: btoa(`/registry/${group}/`), range_end: btoa(`/registry/${group}0`) };
  const { kvs = [] } = await post<{ kvs?: { value: string }[] }>(url, "kv/range", range);
  return kvs.map(({ value }) => JSON.parse(Buffer.from(value, "base64").toString()) as object);
}
