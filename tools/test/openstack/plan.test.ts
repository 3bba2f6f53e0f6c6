import { Cluster, systemClock } from "@ironherd/core";
import { expect, test } from "vitest";
import { BRISK, labFolder, labProject } from "../support/openstack-lab.ts";
import { consoleLogOf, expectPlansToHold } from "../support/openstack-plan.ts";
import { credentials, machine, openStackFleet } from "../support/openstack.ts";

test.runIf(labFolder)(
  "on a real OpenStack: plan shows the changes that are then made, and describe a console log",
  { timeout: 900_000 },
  async () => {
    const [project, fleet] = await Promise.all([
      labProject(),
      openStackFleet({ clock: systemClock, env: BRISK, timeout: 180_000 }),
    ]);
    await fleet.apply(credentials(project.cloudsYaml));
    await expectPlansToHold(fleet, project.calls);
    await fleet.up(machine("a"), 1);
    expect(await consoleLogOf(fleet)).toEqual({ lines: ["LAST LINE"] });
    await fleet.remove(Cluster, "demo");
  },
);
