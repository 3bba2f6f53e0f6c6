import type { Element } from "@xmldom/xmldom";
import { filtersOf, withFilters, type Ask, type Reply } from "./query.ts";
import type { Visibility } from "./visibility.ts";
import { parseXml, remove, select, serializeXml, textAt } from "./xml.ts";

/** Leaves out hidden instances, and applies the `client-token` filter (exact values), which moto lacks. */
export async function describeInstances(params: URLSearchParams, ask: Ask, visibility: Visibility): Promise<Reply> {
  const filters = filtersOf(params);
  const tokenFilters = filters.filter(({ name }) => name === "client-token");
  if (tokenFilters.length === 0 && !visibility.hidesAnything) return ask(params);

  const others = filters.filter((filter) => !tokenFilters.includes(filter));
  const forwarded = withFilters(params, others);
  // moto pages by 100 unasked, which would bury a match behind pages that are emptied here.
  if (!params.has("MaxResults") && !params.has("InstanceId.1")) forwarded.set("MaxResults", "1000000");
  const reply = await ask(forwarded);
  if (reply.status !== 200) return reply;

  const isShown = (instance: Element) =>
    !visibility.hiddenFromReads(textAt(instance, "instanceId")) &&
    tokenFilters.every(({ values }) => values.includes(textAt(instance, "clientToken")));
  const listing = parseXml(reply.body);
  for (const reservation of select(listing, "reservationSet/item")) {
    const instances = select(reservation, "instancesSet/item");
    const unwanted = instances.filter((instance) => !isShown(instance));
    if (unwanted.length === instances.length) remove(reservation);
    else unwanted.forEach(remove);
  }
  return { ...reply, body: serializeXml(listing) };
}
