import {
  type ClusterContext,
  type ClusterDriver,
  clusterNameOf,
  type ClusterProgress,
  type Creates,
} from "@ironherd/core/provider";
import { type AWSClusterSpec, storedCluster } from "../api/cluster.ts";
import { withoutPlaceholders } from "../aws/dry-run.ts";
import { connectTo } from "../credentials/accounts.ts";
import { settingsFrom } from "../settings.ts";
import { DEFAULT_API_PORT } from "./backend.ts";
import { findBucket, isOurBucket } from "./bucket.ts";
import { build } from "./build.ts";
import { takeInventory } from "./inventory.ts";
import { isOurs, type ClusterScope } from "./scope.ts";
import { allResources, tearDown } from "./teardown.ts";

/** The identities of clusters whose deletion leaves their bucket. After a restart, S3 refuses once more. */
const bucketsLeft = () => new Set<string>();

/** Records no create, and publishes no ID of one, because the next reconcile would wait for AWS to show it. */
async function dryRun(scope: ClusterScope, recorded: Creates): Promise<ClusterProgress> {
  const creates: Creates = { send: (key, create) => create(key), pending: (key) => recorded.pending(key), undone() {} };
  const { endpoint, ...progress } = withoutPlaceholders(await build({ ...scope, creates }));
  return { ...progress, endpoint: endpoint?.host ? endpoint : undefined };
}

export async function connect(context: ClusterContext): Promise<ClusterDriver<AWSClusterSpec>> {
  const { host, identity, object, objects, cluster, log } = context;
  const { namespace = "" } = object.metadata;
  const { spec, status } = storedCluster(object)!;
  const aws = await connectTo(context, { namespace, region: spec.region, identityRef: spec.identityRef });
  const endpoint: ClusterScope["endpoint"] = object.spec?.controlPlaneEndpoint ?? {};
  const scope: ClusterScope = {
    aws,
    objects,
    identity,
    clusterIdentity: cluster?.identity,
    name: cluster?.name ?? clusterNameOf(object) ?? object.metadata.name,
    namespace,
    spec,
    status,
    endpoint,
    frontendPort: endpoint.port || (cluster?.spec.clusterNetwork?.apiServerPort ?? DEFAULT_API_PORT),
    controlPlaneRef: cluster?.spec.controlPlaneRef,
  };
  // One search serves both `observe` and the `delete` that follows it.
  let search: ReturnType<typeof searchAll> | undefined;
  async function searchAll() {
    const found = await takeInventory(scope);
    return [found, host.once(bucketsLeft).has(identity) ? undefined : await findBucket(scope, found.groups)] as const;
  }
  function leaveBucket(): void {
    log.warn({}, `The bucket ${spec.s3Bucket?.name} is not empty, so it is left`);
    host.once(bucketsLeft).add(identity);
  }

  return {
    ...settingsFrom(host.env),
    account: aws.account,
    recordsCreates: true,
    ensure: (valid, creates) =>
      host.intercept ? dryRun({ ...scope, spec: valid }, creates) : build({ ...scope, spec: valid, creates }),
    async observe(creates) {
      const [found, bucket] = await (search ??= searchAll());
      const ours = [...allResources(found).filter(isOurs), ...(bucket && isOurBucket(creates, bucket) ? [bucket] : [])];
      return ours.map(({ title }) => title);
    },
    delete: async (creates) => ({
      waitingFor: await tearDown({ ...scope, creates }, ...(await (search ??= searchAll())), leaveBucket),
    }),
  };
}
