export const HostedLabel = {
  /** On what was made for a HostedCluster or NodePool: its name. */
  hostedCluster: "ironherd.io/hosted-cluster",
  nodePool: "ironherd.io/node-pool",
} as const;

export const HostedAnnotation = {
  /** On a target namespace and its Cluster: the HostedCluster that they are for, as `namespace/name`. */
  hostedCluster: "ironherd.io/hosted-cluster",
  /** On a NodePool's MachineDeployment: the settings and the generation that it was made from. */
  poolIntent: "ironherd.io/node-pool-intent",
  poolGeneration: "ironherd.io/node-pool-generation",
  /** On an Infrastructure: its platform and name as they were first seen. */
  fixedFacts: "ironherd.io/fixed-facts",
} as const;

export const HOSTED_FINALIZER = "ironherd.io/hosted";
