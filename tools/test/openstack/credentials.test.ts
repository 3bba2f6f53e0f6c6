import { Cluster, Machine, systemClock } from "@ironherd/core";
import { expect, test } from "vitest";
import { BRISK, labFolder, labProject } from "../support/openstack-lab.ts";
import { cluster, credentials, machine, openStackFleet } from "../support/openstack.ts";

test.runIf(labFolder)(
  "on a real OpenStack: a deletion waits while credentials are revoked or another project's, and ends with new ones",
  { timeout: 600_000 },
  async () => {
    const [own, other] = await Promise.all([labProject(), labProject()]);
    const fleet = await openStackFleet({ clock: systemClock, env: BRISK, timeout: 180_000 });
    const servers = async () => (await own.api("GET", "compute/v2.1/servers")).servers;
    const reason = async () => (await fleet.readyOf("a"))?.reason;
    const keys = `identity/v3/users/${own.userID}/application_credentials`;
    async function issue(name) {
      const { id, secret } = (await own.api("POST", keys, { application_credential: { name } })).application_credential;
      const auth = {
        auth_url: own.auth.auth_url,
        application_credential_id: id,
        application_credential_secret: secret,
      };
      return { id, secret, object: credentials(JSON.stringify({ clouds: { lab: { auth } } })) };
    }

    const first = await issue("first");
    await fleet.up([first.object, ...cluster(), ...machine("a")], 1);
    await fleet.apply(credentials(other.cloudsYaml));
    await fleet.delete(Machine, "a");
    await fleet.poll(reason).toBe("WrongAccount");

    // Not the first: the token that it has given outlives it for a while.
    const revoked = await issue("revoked");
    await own.api("DELETE", `${keys}/${revoked.id}`);
    await fleet.apply(revoked.object);
    await fleet.poll(reason).toBe("Unauthorized");
    expect(await servers()).toHaveLength(1);

    const second = await issue("second");
    await fleet.apply(second.object);
    await fleet.poll(fleet.machines).toEqual([]);
    expect(await servers()).toEqual([]);
    await fleet.remove(Cluster, "demo");
    const said = await fleet.everythingSaid();
    expect(
      [first.secret, revoked.secret, second.secret, other.auth.password].filter((secret) => said.includes(secret)),
    ).toEqual([]);
  },
);
