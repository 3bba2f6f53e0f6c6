// Earlier names, which stay exported from the root.

export type {
  Client as Objects,
  ConditionUpdate as Verdict,
  ConditionUpdates as Verdicts,
  DoctorCluster as Patient,
  EventInput as Occurrence,
  ProviderEnvironment as Host,
  ReconcileContext as Pass,
  TaggedResource as MarkedResource,
} from "./provider.ts";
export { pausedCondition as pausedVerdict } from "./provider.ts";
