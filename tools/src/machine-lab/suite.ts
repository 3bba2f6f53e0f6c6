// `npm run test:clusters`: vitest on the network of a new lab, where it reaches the machines and nothing outside.

import { randomBytes } from "node:crypto";
import { installOpenStackLab } from "../openstack/lab.ts";
import { whenThisProcessDies } from "../process/watchdog.ts";
import { services } from "../services/catalog.ts";
import { ensureServices } from "../services/ensure.ts";
import { installMachineLab, showing } from "./install.ts";
import { machineLab, SCRIPT } from "./lab.ts";

// Nothing can be downloaded from within the lab.
await Promise.all([installMachineLab().then(() => ensureServices({ wanted: [services.moto] })), installOpenStackLab()]);

process.env.MACHINE_LAB = `test-${randomBytes(4).toString("hex")}`;
const callOff = whenThisProcessDies(SCRIPT, "stop");
await machineLab("start");
process.exitCode = await showing("run", "vitest", "run", "--mode", "clusters", ...process.argv.slice(2));
await machineLab("stop");
callOff();
