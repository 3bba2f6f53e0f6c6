import { readFileSync } from "node:fs";
import { join } from "node:path";
import { listAll } from "@ironherd/core";
import { openSimulatedCloud, SimulatedInstance } from "@ironherd/core/testing";
import { repositoryFolder } from "@ironherd/tools";

export const WORKERS = "md/quickstart-workers";

/** The quickstart's cluster, with its simulated cloud in the user's home folder. */
export function quickstartOf(user, { workers = 3 } = {}) {
  const directory = join(user.home, "cloud");
  const text = readFileSync(join(repositoryFolder, "examples/quickstart.yaml"), "utf8")
    .replace("spec: {}", `spec: {directory: ${JSON.stringify(directory)}}`)
    .replace("replicas: 3", `replicas: ${workers}`);

  async function inCloud(read) {
    const cloud = await openSimulatedCloud(directory);
    try {
      return await read(cloud);
    } finally {
      await cloud.close();
    }
  }

  return {
    text,
    file: user.save("quickstart.yaml", text),
    /** As provider IDs. */
    instances: () =>
      inCloud(async (cloud) =>
        (await listAll(cloud, SimulatedInstance)).items.map(({ metadata }) => `simulated:///${metadata.name}`).sort(),
      ),
    /** How many instances there have ever been. */
    launches: () =>
      inCloud(async (cloud) => {
        const { resourceVersion: head } = await cloud.list(SimulatedInstance);
        let count = 0;
        for await (const { type, object } of cloud.watch(SimulatedInstance, { resourceVersion: "0" })) {
          count += Number(type === "applied");
          if (type === "bookmark" || object.metadata.resourceVersion === head) break;
        }
        return count;
      }),
  };
}

export const providerIDsOf = (machines) => machines.map(({ spec }) => spec.providerID).sort();
