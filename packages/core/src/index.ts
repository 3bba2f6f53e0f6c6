// Everything here is public, and stays working in every later release.

// Kinds and objects
export { type Condition, conditionOf, isTrue, type Verdict, type Verdicts } from "./api/conditions.ts";
export { type ContractObject, type Endpoint, isExternallyManaged } from "./api/contract.ts";
export {
  type Conversion,
  type ConversionContext,
  type Converter,
  durationsInList,
  durationToSeconds,
  type FieldChange,
  FAILURE_DOMAINS_FROM_V1BETA1,
  mappingToList,
  reversible,
  type Reverter,
} from "./api/conversion.ts";
export { crdOf } from "./api/crd.ts";
export { describeDifference, type Difference, differences } from "./api/differences.ts";
export { parseDuration } from "./api/duration.ts";
export { InputError, isInputError, messageOf } from "./api/errors.ts";
export { digest, type Fields, type Path, readJson } from "./api/json.ts";
export { type Column, defineKind, type Kind, type ObjectOf, type Problem, type Reference } from "./api/kind.ts";
export { ConfigMap, Namespace, Node, Secret, secretBytes } from "./api/kinds/builtin.ts";
export { ClusterResourceSet, ClusterResourceSetBinding } from "./api/kinds/cluster-resource-set.ts";
export { Cluster } from "./api/kinds/cluster.ts";
export { clusterNameOf } from "./api/kinds/core.ts";
export { ExternalInfraCluster, HostedCluster } from "./modules/hosted/kinds/hosted-cluster.ts";
export { NodePool } from "./modules/hosted/kinds/node-pool.ts";
export { Infrastructure } from "./modules/hosted/kinds/infrastructure.ts";
export { MachineDeployment } from "./api/kinds/machine-deployment.ts";
export { MachineDrainRule } from "./api/kinds/machine-drain-rule.ts";
export { MachineHealthCheck } from "./api/kinds/machine-health-check.ts";
export { MachineSet } from "./api/kinds/machine-set.ts";
export { Machine } from "./api/kinds/machine.ts";
export { Annotation, Label } from "./api/names.ts";
export {
  controlledBy,
  createdAt,
  type Draft,
  type DraftMeta,
  type GroupKind,
  isDeleting,
  type KubeObject,
  type Manifest,
  type ObjectMeta,
  type ObjectRef,
  type OwnerReference,
  type Resource,
  type ResourceType,
  type StringMap,
} from "./api/object.ts";
export { type Address, type FailureDomain, unsupported } from "./api/schema.ts";
export { celHas, type Guard, type Transition } from "./api/transitions.ts";
export { decodeText } from "./api/text.ts";
export { type LabelSelector, labelSelector, matchesSelector } from "./api/selector.ts";
export { refusalOf } from "./api/validate.ts";
export { parseYamlDocument, type YamlDialect } from "./api/yaml.ts";

// Stores
export { isStoreError, StoreError, type StoreFailure } from "./store/errors.ts";
export {
  chooseStore,
  type Environment,
  openEmbeddedStore,
  type StoreAddress,
  type StoreChoice,
  storeExists,
} from "./store/open.ts";
export {
  type CallOptions,
  type Catalog,
  type DeleteOptions,
  listAll,
  type ListOptions,
  type Page,
  type PatchOptions,
  type Store,
  type WatchEvent,
  type WatchOptions,
  type WriteOptions,
} from "./store/store.ts";

// Writing a provider
export type { BootstrapActuator, BootstrapContext, GeneratedData, Waiting } from "./sdk/bootstrap.ts";
export { defineBootstrapConfig } from "./sdk/kinds/bootstrap.ts";
export type { ClusterActuator, ClusterContext, ClusterDriver, ClusterProgress, MarkedResource } from "./sdk/cluster.ts";
export type { Creates } from "./controllers/infra-cluster/creates.ts";
export { dropRecoveryCopy, type Essentials, recover, recovered, withRecoveryCopy } from "./reconciler/recovery.ts";
export type { Hold } from "./api/hold.ts";
export {
  type ClusterFacts,
  type Context,
  holdOf,
  type Host,
  pauseOf,
  readCluster,
  type Timing,
} from "./sdk/context.ts";
export type { ControlPlaneActuator, ControlPlaneContext, ControlPlaneReport, NewMachine } from "./sdk/control-plane.ts";
export type { ControlPlaneContract, Forecast, ForecastInput, MachineChange } from "./sdk/forecast.ts";
export { type ControlPlane, defineControlPlane } from "./sdk/kinds/control-plane.ts";
export type { Check, Demand, DoctorContext, Patient } from "./sdk/doctor.ts";
export { isProviderError, ProviderError, type ProviderFailure } from "./sdk/errors.ts";
export { defineInfraCluster, defineInfraMachine, defineTemplate } from "./sdk/kinds/infrastructure.ts";
export type {
  BootstrapData,
  Capacity,
  FleetContext,
  Instance,
  MachineActuator,
  MachineContext,
  MachineDriver,
  MachineFacts,
} from "./sdk/machine.ts";
export {
  type CloudConfig,
  type CloudConfigInput,
  type CloudFacts,
  definePlatform,
  type Platform,
  type PoolFacts,
} from "./sdk/platform.ts";
export { CONTRACT_VERSION, defineProvider, type MoveContract, type Provider } from "./sdk/provider.ts";
export type { Counterpart } from "./sdk/upstream.ts";
export type { Connected, Workload } from "./sdk/workload.ts";
export { batch, type BatchOptions, type BatchRun } from "./runtime/batch.ts";
export { follow, type FeedEvent } from "./runtime/follow.ts";
export { type Clock, systemClock, withTimeout } from "./runtime/clock.ts";
export type { Controller, Pass } from "./runtime/controller.ts";
export type { Occurrence } from "./runtime/events.ts";
export type { Logger } from "./runtime/logger.ts";
export type { Index } from "./runtime/indexer.ts";
export type { Objects } from "./runtime/client.ts";
export { conditionsOf, pausedVerdict } from "./reconciler/status.ts";
export type { Rate } from "./runtime/rate-limiter.ts";
export { done, type Outcome, wait } from "./runtime/work-queue.ts";

// Running the engine
export { converge, type Convergence, type ConvergeOptions, type Progress } from "./ops/converge.ts";
export type { EngineOptions } from "./manager/engine.ts";
export { assertInstalled } from "./manager/installation.ts";
export { type Manager, type ManagerOptions, startManager } from "./manager/manager.ts";
export { deleteObject, findKind, findObject, scalePool, steerRollout, type Target } from "./ops/operations.ts";
export { loadProviders, type PluginSearch } from "./manager/plugins.ts";
export { Registry } from "./sdk/registry.ts";

// In a cluster
export {
  install,
  installCrds,
  type Installed,
  type InstalledCrd,
  type InstallOptions,
} from "./manager/install/install.ts";
export { type Installation, installationManifests, SYSTEM_NAMESPACE } from "./manager/install/manifests.ts";
export type { Headcount, Metrics } from "./runtime/metrics.ts";
export { startWebhook, type Webhook, type WebhookOptions } from "./manager/webhook/server.ts";
export { convertObject } from "./manager/webhook/versions.ts";

// Manifests
export { type Applied, applyManifests } from "./ops/apply/apply.ts";
export { type Finding, formatFinding, ManifestError, readSources, type Source } from "./api/manifest/documents.ts";
export { generateCluster, readTemplate, type TemplateValues, templateVariables } from "./ops/generate.ts";
export { type Prepared, prepareManifests, type PrepareOptions } from "./ops/apply/prepare.ts";
export { substitute, type Variable } from "./api/manifest/substitute.ts";

// Hosted clusters
export { cloudConfigProvider, renderKubeCloudConfig } from "./modules/hosted/cloud-config/openshift.ts";
export { generateHostedCluster, type HostedValues } from "./modules/hosted/generate.ts";

// Moving, backing up and restoring
export { activate } from "./ops/move/activate.ts";
export { abortBackup, backUp } from "./ops/move/backup.ts";
export { openStore } from "./ops/move/copied.ts";
export { departureOfHost } from "./ops/move/hosts.ts";
export { abortAtSource, abortMove, move, previewMove } from "./ops/move/move.ts";
export type { MoveOptions, MoveProgress, MoveReport, PlannedObject, Undone } from "./ops/move/options.ts";
export { abortRestore, restore } from "./ops/move/restore.ts";

// Reports
export { type Plan, planManifests, type PoolPlan } from "./ops/plan/plan.ts";
export { type DoctorOptions, runDoctor } from "./ops/doctor/doctor.ts";
export { findOrphans, type Orphan, type OrphanReport } from "./ops/orphans.ts";
export type { Goal } from "./ops/describe/progress.ts";
export { type ClusterSnapshot, readSnapshot } from "./ops/describe/snapshot.ts";
export { cellOf } from "./ops/describe/table.ts";
export { clusterTree, type TreeNode } from "./ops/describe/tree.ts";
