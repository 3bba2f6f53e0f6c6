import { LAB_VARIABLE, newLabProject } from "@ironherd/tools";
import { onTestFinished } from "vitest";

export const labFolder = process.env[LAB_VARIABLE];

/** The lab answers within moments, so an empty search soon proves something. */
export const BRISK = { IRONHERD_OPENSTACK_SETTLE_SECONDS: "5", IRONHERD_OPENSTACK_POLL_SECONDS: "1" };

export async function labProject() {
  const project = await newLabProject(labFolder);
  onTestFinished(() => project.stop());
  return project;
}
