// `@ironherd/core/engine`: what a program such as the CLI needs. All of it keeps working in every later release.

// Running the engine
export { chooseStore, type StoreAddress, type StoreChoice, storeExists } from "./store/open.ts";
export { converge, type Convergence, type ConvergeOptions, type Progress } from "./ops/converge.ts";
export type { EngineOptions } from "./manager/engine.ts";
export { assertInstalled, installedImages } from "./manager/installation.ts";
export { type Manager, type ManagerOptions, startManager } from "./manager/manager.ts";
export { deleteObject, findKind, findObject, scalePool, steerRollout, type Target } from "./ops/operations.ts";
export { loadProviders, type PluginSearch } from "./manager/plugins.ts";
export { Registry } from "./manager/registry.ts";

// In a cluster
export * from "./manager/install/install.ts";
export { type Installation, installationManifests, SYSTEM_NAMESPACE } from "./manager/install/manifests.ts";
export { helmChartOf } from "./manager/install/chart.ts";
export type { Headcount, Inventory, Metrics } from "./runtime/metrics.ts";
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
export { abortAtSource, abortMove, move, previewMove } from "./ops/move/move.ts";
export type { MoveOptions, MoveProgress, MoveReport, PlannedObject, Undone } from "./ops/move/options.ts";
export { abortRestore, restore } from "./ops/move/restore.ts";

// Taking over from the Go controllers, and going back
export type { SwitchReport, TakeoverReport } from "./ops/takeover/report.ts";
export { previewTakeover, takeOver, type TakeoverOptions } from "./ops/takeover/takeover.ts";
export { previewUndo, type UndoOptions, undoTakeover } from "./ops/takeover/undo.ts";

// Reports
export { UNSUPPORTED_KINDS } from "./sdk/foreign-kinds.ts";
export { clustersUsing } from "./ops/apply/clusters.ts";
export { type Plan, planManifests, type PoolPlan } from "./ops/plan/plan.ts";
export { type DoctorOptions, runDoctor } from "./ops/doctor/doctor.ts";
export { findOrphans, type Orphan, type OrphanReport } from "./ops/orphans.ts";
export type { Goal } from "./ops/describe/progress.ts";
export { type ClusterSnapshot, readSnapshot } from "./ops/describe/snapshot.ts";
export { cellOf } from "./ops/describe/table.ts";
export { clusterTree, type TreeNode } from "./ops/describe/tree.ts";
export { type FullPlan, type FullPlanOptions, planInFull } from "./ops/plan/full-plan.ts";
export type { ObjectEdit } from "./ops/plan/edits.ts";
export type { InfrastructurePlan } from "./ops/plan/infrastructure.ts";
export { assertAsSaved, formatSavedPlan, parseSavedPlan, type SavedPlan } from "./ops/plan/saved-plan.ts";
export { caveatsOf, isManagerRunning, pausableIn } from "./ops/describe/caveats.ts";
export { type DescribeOptions, describeObject, type ObjectReport } from "./ops/describe/object.ts";
export { compileJsonPathTemplate } from "./api/json-path.ts";
export { parseSelector } from "./api/selector.ts";

// Changing and deleting single objects
export { fromJsonPatch, pausePatch, prepareChange } from "./ops/change.ts";
export { type DeletionPreview, findDeclared, previewDeletion } from "./ops/deletion.ts";
export { rolloutHistory, type RolloutRevision, undoPatch } from "./ops/history.ts";

// Reading and printing objects
export type { HasConditions } from "./api/conditions.ts";
export { formatDuration } from "./api/duration.ts";
export { isFields, mergePatchBetween, valueAt } from "./api/json.ts";
export { controllerOf, keyOf, qualifiedKind, timestamp, typeOf } from "./api/meta.ts";
export { count } from "./api/words.ts";
