import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer as createHttpServer } from "node:http";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import provider from "@ironherd/provider-aws";
import { needs } from "@ironherd/tools";
import { expect, onTestFinished, test, vi } from "vitest";
import { scratchFolder } from "../../core/test/support/fleet.ts";
import { managedCluster, sharedAccount } from "./support/account.ts";

needs("moto")("HTTP_PROXY", () => {
  const open = sharedAccount();

  test.for([
    ["", "proxy"],
    ["127.0.0.2", "direct"],
  ])("with NO_PROXY=%j sends calls and the request for credentials by the %s route", async ([noProxy, route]) => {
    const account = await open();
    const routes = new Set();
    function forward(socket, name) {
      routes.add(name);
      const upstream = connect(Number(new URL(account.aws.url).port), "127.0.0.1");
      for (const end of [socket, upstream]) end.on("error", () => {});
      socket.pipe(upstream).pipe(socket);
    }
    async function listen(server, host) {
      await once(server.listen(0, host), "listening");
      onTestFinished(() => void server.close());
      return `${host}:${server.address().port}`;
    }
    const proxy = createHttpServer().on("connect", (_, socket) => {
      socket.write("HTTP/1.1 200 OK\r\n\r\n");
      forward(socket, "proxy");
    });
    const tokenFile = join(scratchFolder(), "token");
    writeFileSync(tokenFile, "service-account-token");
    const env = {
      // Not 127.0.0.1, which is never proxied.
      AWS_ENDPOINT_URL: `http://${await listen(
        createServer((socket) => forward(socket, "direct")),
        "127.0.0.2",
      )}`,
      // Go takes a proxy without a scheme.
      HTTP_PROXY: await listen(proxy, "127.0.0.1"),
      NO_PROXY: noProxy,
      no_proxy: undefined,
      AWS_ACCESS_KEY_ID: undefined,
      AWS_WEB_IDENTITY_TOKEN_FILE: tokenFile,
      AWS_ROLE_ARN: "arn:aws:iam::123456789012:role/manager",
    };
    for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);

    await provider.machine.list({ ...account.context(), infraCluster: managedCluster().infra }, { anyCluster: true });
    const actions = account.aws.calls.map(({ action }) => action);
    expect([actions, [...routes]]).toEqual([
      ["AssumeRoleWithWebIdentity", "GetCallerIdentity", "DescribeInstances"],
      [route],
    ]);
  });
});
