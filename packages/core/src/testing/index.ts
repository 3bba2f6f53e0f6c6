export { ManualClock } from "./manual-clock.ts";
export { openSimulatedCloud, openSimulatedNodes, SimulatedInstance, SimulatedNetwork } from "./simulated/cloud.ts";
export {
  SimulatedCluster,
  SimulatedMachine,
  SimulatedMachinePool,
  SimulatedMachineTemplate,
} from "./simulated/kinds.ts";
export { simulatedProvider } from "./simulated/provider.ts";
export { conformance, type ConformanceCheck } from "./conformance/checks.ts";
export type { TestAccount, TestSubject } from "./conformance/bench.ts";
