// The schemas with which a spec refers to OpenStack resources.

import * as z from "zod";

export const text = z.string().min(1).max(255);
export const flag = z.boolean().optional();
export const address = z
  .string()
  .refine((value) => z.ipv4().or(z.ipv6()).safeParse(value).success, "must be an IP address");
export const cidr = z
  .string()
  .refine((value) => z.cidrv4().or(z.cidrv6()).safeParse(value).success, "must be a range such as 10.6.0.0/24");
export const tags = z
  .array(
    z
      .string()
      .max(60)
      .regex(/^[^,/]+$/, 'must have no "," or "/"')
      .refine((tag) => !/^ironherd(-cluster)?=/.test(tag), "is reserved for Ironherd's ownership tags"),
  )
  .optional();

/** An empty filter would match whatever the project happens to hold. */
export const byIdOr = <Shape extends z.ZodRawShape>(filter: Shape) =>
  z
    .object({ id: text.optional(), filter: z.object(filter).optional() })
    .refine(
      (given) => given.id !== undefined || Object.values(given.filter ?? {}).flat().length > 0,
      "needs an id or a filter",
    );

const some = text.optional();
const several = z.array(text).optional();
const common = {
  name: some,
  description: some,
  projectID: some,
  tags: several,
  tagsAny: several,
  notTags: several,
  notTagsAny: several,
};

export const neutronRef = byIdOr(common);
export const subnetRef = byIdOr({
  ...common,
  cidr: some,
  gatewayIP: some,
  ipVersion: z.int().optional(),
  ipv6AddressMode: some,
  ipv6RAMode: some,
});
export type NeutronRef = z.infer<typeof subnetRef>;

export const identityRef = z.object({
  type: z.enum(["Secret", "ClusterIdentity"]).optional(),
  name: text.describe("A Secret in this namespace, or an OpenStackClusterIdentity."),
  cloudName: text.describe("The entry of clouds.yaml."),
  region: z.string().max(255).optional().describe("In place of the entry's region_name."),
});
export type IdentityRef = z.infer<typeof identityRef>;
