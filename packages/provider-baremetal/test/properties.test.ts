import fc from "fast-check";
import { expect, test } from "vitest";
import { parseBmcAddress } from "../src/bmc/address.ts";

const holds = (...args) => fc.assert(fc.property(...args), { seed: 1, numRuns: 500 });

test("a BMC's address gives back its host and port", () => {
  holds(fc.oneof(fc.ipV4(), fc.domain()), fc.integer({ min: 1, max: 65_535 }), (host, port) => {
    expect(parseBmcAddress(`${host}:${port}`)).toMatchObject({ protocol: "ipmi", host, port });
    expect(parseBmcAddress(`redfish+http://${host}:${port}/redfish/v1/Systems/1`)).toEqual({
      protocol: "redfish",
      origin: `http://${host}:${port}`,
      systemPath: "/redfish/v1/Systems/1",
    });
  });
});

test("any text is refused without its password, or names a host that no program takes for an option", () => {
  const scheme = fc.constantFrom("", "ipmi://", "redfish://", "redfish+http://", "ftp://");
  const scraps = ["admin:hunter2@", "-oProxy", "bmc", "[::1]", ":623", "/", "?", "#", " ", "\n", "%2d", ";", "$(id)"];
  const kinds = new Set();
  holds(scheme, fc.string({ unit: fc.constantFrom(...scraps), maxLength: 4 }), (start, rest) => {
    const { problem, protocol, host, origin } = parseBmcAddress(start + rest);
    kinds.add(protocol);
    expect(problem ?? host ?? origin.split("://")[1]).toMatch(problem ? /^(?!.*hunter2)/ : /^[\w[:][\w.:\]-]*$/);
  });
  expect(kinds).toEqual(new Set([undefined, "ipmi", "redfish"]));
});
