import { LAB_VARIABLE, labObstacle, startOpenStackLab } from "./lab.ts";

export async function setup() {
  const obstacle = labObstacle();
  if (obstacle && process.env.CI === "true") throw new Error(obstacle);
  if (obstacle) return console.warn(`\nThe tests on OpenStack are skipped. ${obstacle}\n`);
  const lab = await startOpenStackLab();
  process.env[LAB_VARIABLE] = lab.folder;
  return () => lab.stop();
}
