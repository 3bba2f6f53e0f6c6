// `npm run bench [-- NAME...]`. Once each but the longest has a result in `.lab/bench`, the manual's figures are rewritten.

import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { type MotoLab, startMoto } from "../aws/moto.ts";
import { repositoryFolder } from "../folders.ts";
import { inSandbox, type Sandbox } from "../process/sandbox.ts";
import { services } from "../services/catalog.ts";
import { ensureServices } from "../services/ensure.ts";
import { limitedPool, POOL, thousand, unlimitedPool } from "./aws.ts";
import { classes } from "./classes.ts";
import type { Figure, PoolCost } from "./figures.ts";
import { goPool, obstacleToGoPool } from "./go-pool.ts";
import { isolation } from "./isolation.ts";
import { moving } from "./moving.ts";
import { tableOf, writeReport } from "./report.ts";
import { rolling } from "./rolling.ts";
import { clusterScale, embeddedScale, startUp } from "./scale.ts";
import { Site } from "./site.ts";

/** Each benchmark gets new servers, so that none pays for what another has left. */
class Stage {
  readonly home: string;
  readonly sandbox: Sandbox;
  readonly #started: Promise<{ stop(): Promise<void> }>[] = [];

  constructor(sandbox: Sandbox) {
    this.home = sandbox.path("");
    this.sandbox = sandbox;
  }

  site = (bare = false): Promise<Site> =>
    this.#kept(Site.start(this.sandbox, `kubeconfig-${this.#started.length}`, bare));
  moto = (options?: { indexedTags: boolean }): Promise<MotoLab> => this.#kept(startMoto(options));

  async close(): Promise<void> {
    await Promise.allSettled(this.#started.map(async (server) => (await server).stop()));
    await this.sandbox.close();
  }

  #kept<T extends { stop(): Promise<void> }>(server: Promise<T>): Promise<T> {
    this.#started.push(server);
    return server;
  }
}

async function onNewStage<T>(run: (stage: Stage) => Promise<T>): Promise<T> {
  const stage = await inSandbox("bench", async (sandbox) => new Stage(sandbox));
  return run(stage).finally(() => stage.close());
}

async function poolUnderGo(): Promise<PoolCost | undefined> {
  const obstacle = obstacleToGoPool();
  if (obstacle) return void console.log(`Go's figures are from a separate run. ${obstacle}`);
  return onNewStage(async ({ site, moto, sandbox }) => goPool(await site(true), await moto(), sandbox, POOL));
}

const BENCHMARKS: Record<string, (stage: Stage) => Promise<Figure[]>> = {
  async pool({ site, moto }) {
    const go = await poolUnderGo();
    return limitedPool(...(await Promise.all([site(), site(), moto()])), go);
  },
  thousand: async ({ site, moto }) => thousand(...(await Promise.all([site(), moto({ indexedTags: true })]))),
  unlimited: async ({ site, moto }) => unlimitedPool(...(await Promise.all([site(), moto()]))),
  isolation: async ({ site, moto }) => isolation(...(await Promise.all([site(), moto()]))),
  rolling: async ({ site }) => rolling(await site()),
  move: async ({ site }) => moving(...(await Promise.all([site(), site()]))),
  large: async ({ site }) => clusterScale(...(await Promise.all([site(), site()]))),
  classes: async ({ site }) => classes(await site(), 1_000),
  embedded: ({ home }) => embeddedScale(home, 100, 1_024),
  largest: ({ home }) => embeddedScale(home, 1_000, 4_096),
  help: ({ home }) => startUp(home),
};
/** These run only when they are named. */
const LONGEST = ["thousand", "classes", "largest"];

process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = "true";

const asked = process.argv.slice(2);
const unknown = asked.find((name) => !Object.hasOwn(BENCHMARKS, name));
if (unknown) throw new Error(`There is no benchmark "${unknown}", only ${Object.keys(BENCHMARKS).join(", ")}`);
const [lacking] = await ensureServices({ wanted: [services.kubernetes, services.moto] });
if (lacking) throw new Error(`${lacking.reason}. ${lacking.remedy}`);

const folder = join(repositoryFolder, ".lab/bench");
const fileOf = (name: string) => join(folder, `${name}.json`);
mkdirSync(folder, { recursive: true });
for (const [name, run] of Object.entries(BENCHMARKS)) {
  if (asked.length > 0 ? !asked.includes(name) : LONGEST.includes(name)) continue;
  const results = await onNewStage(run);
  console.log(`${name}\n${tableOf(results)}\n`);
  writeFileSync(fileOf(name), JSON.stringify(results));
}
const files = Object.keys(BENCHMARKS)
  .filter((name) => !LONGEST.includes(name) || existsSync(fileOf(name)))
  .map(fileOf);
if (files.every((file) => existsSync(file)))
  await writeReport(files.flatMap((file) => JSON.parse(readFileSync(file, "utf8")) as Figure[]));
