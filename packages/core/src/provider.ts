// `@ironherd/core/provider`: what a plugin needs. All of it keeps working in every later release.

// Kinds and objects
export { type Condition, conditionOf, isTrue, type ConditionUpdate, type ConditionUpdates } from "./api/conditions.ts";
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
export { InputError, isInputError, messageOf, type Problem } from "./api/errors.ts";
export { digest, type Fields, type Path, readJson, withoutNulls } from "./api/json.ts";
export { type Column, defineKind, type Kind, type ObjectOf, type Reference } from "./api/kind.ts";
export { ConfigMap, Namespace, Node, Secret, secretBytes } from "./api/kinds/builtin.ts";
export { ClusterResourceSet, ClusterResourceSetBinding } from "./api/kinds/cluster-resource-set.ts";
export { ClusterClass } from "./api/kinds/cluster-class.ts";
export { Cluster } from "./api/kinds/cluster.ts";
export { ExternalInfraCluster, HostedCluster } from "./modules/hosted/kinds/hosted-cluster.ts";
export { NodePool } from "./modules/hosted/kinds/node-pool.ts";
export { Infrastructure } from "./modules/hosted/kinds/infrastructure.ts";
export { MachineDeployment } from "./api/kinds/machine-deployment.ts";
export { MachineDrainRule } from "./api/kinds/machine-drain-rule.ts";
export { MachineHealthCheck } from "./api/kinds/machine-health-check.ts";
export { MachinePool } from "./api/kinds/machine-pool.ts";
export { MachineSet } from "./api/kinds/machine-set.ts";
export { Machine } from "./api/kinds/machine.ts";
export { controlledBy, createdAt, isDeleting } from "./api/meta.ts";
export { Annotation, clusterNameOf, Label, renderTemplate } from "./manager/public.ts";
export type * from "./api/object.ts";
export { type Address, type FailureDomain, type TypedReference, unsupported } from "./api/schema.ts";
export { celHas, type Guard, type Transition } from "./api/transitions.ts";
export { decodeText } from "./api/text.ts";
export { type LabelSelector, labelSelector, matchesSelector } from "./api/selector.ts";
export { declaredSpec, formatProblem, refusalOf, UNKNOWN_FIELD, validate, type Validated } from "./api/validate.ts";
export { parseYamlDocument, type YamlDialect } from "./api/yaml.ts";

// Stores
export { isStoreError, StoreError, type StoreFailure } from "./store/errors.ts";
export type { Environment } from "./api/manifest/substitute.ts";
export { openEmbeddedStore } from "./store/open.ts";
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
export type * from "./sdk/bootstrap.ts";
export { defineBootstrapConfig } from "./sdk/kinds/bootstrap.ts";
export type * from "./sdk/cluster.ts";
export { dropRecoveryCopy, type Essentials, recover, recovered, withRecoveryCopy } from "./reconciler/recovery.ts";
export type { Hold } from "./api/hold.ts";
export type { CloudWrite, Context, ProviderEnvironment, Timing } from "./sdk/context.ts";
export { type ClusterFacts, holdOf, pauseOf, readCluster } from "./reconciler/pause.ts";
export type { ControlPlaneActuator, ControlPlaneContext, ControlPlaneReport, NewMachine } from "./sdk/control-plane.ts";
export type { ControlPlaneContract, Forecast, ForecastInput, MachineChange } from "./sdk/forecast.ts";
export { type ControlPlane, defineControlPlane } from "./sdk/kinds/control-plane.ts";
export type * from "./sdk/doctor.ts";
export { isProviderError, ProviderError, type ProviderFailure } from "./sdk/errors.ts";
export { defineInfraCluster, defineInfraMachine, defineInfraPool, defineTemplate } from "./sdk/kinds/infrastructure.ts";
export type * from "./sdk/machine.ts";
export * from "./sdk/platform.ts";
export * from "./sdk/pool.ts";
export * from "./sdk/provider.ts";
export { type Counterpart, isGoControllerRunning } from "./sdk/upstream.ts";
export type { Connected, Workload } from "./sdk/workload.ts";
export { batch, type BatchOptions, type BatchRun } from "./runtime/batch.ts";
export { follow, type FeedEvent } from "./runtime/follow.ts";
export { type Clock, systemClock, withTimeout } from "./runtime/clock.ts";
export type { Controller, ReconcileContext } from "./runtime/controller.ts";
export type { EventInput } from "./runtime/events.ts";
export type { Logger } from "./runtime/logger.ts";
export type { Index } from "./runtime/indexer.ts";
export type { Client } from "./runtime/client.ts";
export { conditionsOf, pausedCondition } from "./reconciler/status.ts";
export type { Rate } from "./runtime/rate-limiter.ts";
export { done, type Outcome, wait } from "./runtime/work-queue.ts";
export { departureOfHost } from "./sdk/foreign-kinds.ts";

// Controllers and hooks
export type { ControllerContext } from "./reconciler/context.ts";
export { type ControllerDefinition, defineController } from "./reconciler/define-controller.ts";
export type { PollOptions } from "./reconciler/poll.ts";
export type { Read } from "./reconciler/read.ts";
export { type Result, waiting, WaitingError, type WaitingResult } from "./reconciler/waiting.ts";
export { applyDerived, reconcileDerived } from "./sdk/derived.ts";
export type { Desired } from "./sdk/desired.ts";
export { type Rehearsed, summarizeForecast } from "./sdk/forecast.ts";
export { type AfterApply, defineHooks, type FieldEffect, type KindHooks, type PoolForecast } from "./sdk/hooks.ts";

// Address pools
export { addressToNumber, canonicalAddress, numberToAddress } from "./api/ip.ts";
export { IPAddress, IPAddressClaim } from "./api/kinds/ip-address.ts";
export { addressClaimController } from "./modules/ipam/claim-controller.ts";
export { GlobalInClusterIPPool, InClusterIPPool } from "./modules/ipam/in-cluster-pool.ts";
export { addressPoolController } from "./modules/ipam/pool-controller.ts";
export * from "./sdk/addresses.ts";
export { claimIdentity, identityOf } from "./reconciler/identity.ts";

// Utilities for cloud clients
export { TokenBucket } from "./runtime/rate-limiter.ts";
export { ExpiringCache, type Expiry } from "./runtime/expiring-cache.ts";
export { redact } from "./sdk/redact.ts";
export {
  changesBetween,
  type InfrastructureChange,
  type InfrastructureEdit,
  type InfrastructureResource,
} from "./sdk/infrastructure.ts";
export type { CallResult } from "./runtime/metrics.ts";
