import { type AfterApply, defineHooks, type Problem, type Reference } from "@ironherd/core/provider";
import { Metal3DataTemplate } from "../api/data-template.ts";
import { BareMetalHost } from "../api/host.ts";
import { IPAddress, IPClaim, IPPool } from "../api/ip-pool.ts";
import { addressPoolsIn, poolNamesIn } from "../data/pool-names.ts";
import { hasOwnAddress } from "../data/sources.ts";

function references({ spec }: IPClaim | IPAddress): Reference[] {
  const name = spec?.pool?.name;
  return name ? [{ group: IPPool.group, kind: IPPool.kind, name, path: ["spec", "pool"], mayComeLater: true }] : [];
}

async function missingPools(
  { metadata: { namespace }, spec }: Metal3DataTemplate,
  applied: AfterApply,
): Promise<Problem[]> {
  const typed = addressPoolsIn(spec).map(({ name }) => name);
  const names = poolNamesIn(spec).filter((name) => !typed.includes(name));
  if (names.length === 0) return [];
  const [pools, hosts] = await Promise.all([
    applied.list(IPPool, { namespace }),
    applied.list(BareMetalHost, { namespace }),
  ]);
  const exists = (name: string) =>
    pools.some(({ metadata }) => metadata.name === name) || hosts.some((host) => hasOwnAddress(host, name));
  const problem = (name: string) => `names the pool ${name}, which is no IPPool and is in no host's annotations`;
  return names
    .filter((name) => !exists(name))
    .map((name) => ({ path: ["spec"], message: problem(name), warning: true }));
}

export const ipamHooks = [
  defineHooks(IPPool, { move: { withNamespace: true, indivisible: true } }),
  defineHooks(IPClaim, { references, move: { withNamespace: true } }),
  defineHooks(IPAddress, { references }),
  defineHooks(Metal3DataTemplate, {
    references: ({ spec }) =>
      addressPoolsIn(spec ?? {}).map(({ apiGroup: group, kind, name }) => ({
        group,
        kind,
        name,
        path: ["spec"],
        mayComeLater: true,
      })),
    apply: { problems: missingPools },
  }),
];
