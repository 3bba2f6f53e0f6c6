import { type Ask, ec2Query, type Reply, withFilters } from "./query.ts";
import { parseXml, remove, select, serializeXml, textAt } from "./xml.ts";

/** moto lists a launch template with the tags that it was created with, so the present ones are put in their place. */
export async function describeLaunchTemplates(params: URLSearchParams, ask: Ask): Promise<Reply> {
  const reply = await ask(params);
  if (reply.status !== 200) return reply;
  const root = parseXml(reply.body);
  for (const template of select(root, "launchTemplates/item")) {
    const filters = [{ name: "resource-id", values: [textAt(template, "launchTemplateId")] }];
    const { body } = await ask(withFilters(ec2Query("DescribeTags", {}), filters));
    select(template, "tagSet").forEach(remove);
    for (const tags of select(parseXml(body), "tagSet"))
      template.appendChild(root.ownerDocument!.importNode(tags, true));
  }
  return { ...reply, body: serializeXml(root) };
}
