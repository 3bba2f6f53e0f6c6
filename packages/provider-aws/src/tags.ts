import type { Instance } from "@aws-sdk/client-ec2";
import type { MachineContext } from "@ironherd/core";

/** Only these prove ownership. Upstream's carry no namespace, so two clusters of one name would share them. */
export const Tag = { identity: "ironherd.io/identity", clusterIdentity: "ironherd.io/cluster-identity" } as const;

export const identityOf = ({ Tags }: Instance) => Tags?.find(({ Key }) => Key === Tag.identity)?.Value;

/** The user's tags may change upstream's conventional ones, and never ours. */
export function tagsFor({ identity, object, machine, cluster }: MachineContext, additional: Record<string, string>) {
  return {
    Name: object.metadata.name,
    MachineName: `${object.metadata.namespace}/${machine?.name}`,
    "sigs.k8s.io/cluster-api-provider-aws/role": machine?.controlPlane ? "control-plane" : "node",
    [`sigs.k8s.io/cluster-api-provider-aws/cluster/${cluster?.name}`]: "owned",
    [`kubernetes.io/cluster/${cluster?.name}`]: "owned",
    ...additional,
    [Tag.identity]: identity,
    [Tag.clusterIdentity]: cluster?.identity ?? "",
  };
}
