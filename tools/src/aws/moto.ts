import { join } from "node:path";
import { EC2Client, paginateDescribeInstances, type Instance } from "@aws-sdk/client-ec2";
import { repositoryFolder } from "../folders.ts";
import { inSandbox } from "../process/sandbox.ts";
import { programPath } from "../services/locate.ts";
import { REGION } from "./direct.ts";
import { holdings } from "./holdings.ts";
import { PUBLIC_IMAGES } from "./images.ts";
import { createInstanceProfile, createNetwork, type Network } from "./network.ts";

const credentials = { accessKeyId: "testing", secretAccessKey: "moto-secret-canary" };

const SERVICES = [
  "AUTO_SCALING",
  "EC2",
  "ELASTIC_LOAD_BALANCING",
  "ELASTIC_LOAD_BALANCING_V2",
  "S3",
  "SECRETS_MANAGER",
  "SSM",
  "STS",
];

/** By a tag, or by any filter that DescribeInstances has. */
type InstanceFilter = ({ tag: string } | { name: string }) & { value: string };

export interface MotoLab {
  url: string;
  /** Spread over `process.env`, it aims an AWS SDK at moto and away from the user's own account. */
  env: Record<string, string>;
  ec2: EC2Client;
  createNetwork: () => Promise<Network>;
  createInstanceProfile: (name: string) => Promise<void>;
  /** One line for each thing that the account holds, with its tags, rules and routes. */
  holdings: () => Promise<string[]>;
  /** Every instance that is not terminated. */
  instances: (filter?: InstanceFilter) => Promise<Instance[]>;
  stop: () => Promise<void>;
}

/**
 * Starts a private moto on loopback. It has no images but `PUBLIC_IMAGES` and those that `createNetwork` registers.
 * With `indexedTags`, it can hold more than a few hundred instances.
 */
export function startMoto({ indexedTags = false } = {}): Promise<MotoLab> {
  return inSandbox("moto", async (sandbox) => {
    const emptyFile = await sandbox.write("empty", "");
    const { announcement: url } = await sandbox.start({
      program: programPath("moto", "moto_server"),
      args: ["--host=127.0.0.1", "--port=0"],
      env: {
        MOTO_AMIS_PATH: await sandbox.write("images.json", JSON.stringify(PUBLIC_IMAGES)),
        ...(indexedTags && { PYTHONPATH: join(repositoryFolder, "tools/moto"), PYTHONDONTWRITEBYTECODE: "1" }),
      },
      ready: /(?<=Running on )http:\/\/127\.0\.0\.1:\d+(?=\D)/,
    });
    const ec2 = new EC2Client({
      endpoint: url,
      region: REGION,
      credentials,
      // Left open, these come from the user's own config, where the "auto" mode asks the metadata service.
      defaultsMode: "standard",
      useFipsEndpoint: false,
      useDualstackEndpoint: false,
    });

    return {
      url,
      env: environmentFor(url, emptyFile),
      ec2,
      createNetwork: () => createNetwork(ec2, url),
      createInstanceProfile: (name) => createInstanceProfile(url, name),
      holdings: () => holdings(url),
      instances: (filter) => liveInstances(ec2, filter),
      async stop() {
        ec2.destroy();
        await sandbox.close();
      },
    };
  });
}

function environmentFor(url: string, emptyFile: string): Record<string, string> {
  return {
    AWS_ENDPOINT_URL: url,
    AWS_ACCESS_KEY_ID: credentials.accessKeyId,
    AWS_SECRET_ACCESS_KEY: credentials.secretAccessKey,
    AWS_REGION: REGION,
    AWS_EC2_METADATA_DISABLED: "true",
    AWS_CONFIG_FILE: emptyFile,
    AWS_SHARED_CREDENTIALS_FILE: emptyFile,
    // Inherited from the user's shell, these would win over the settings above.
    AWS_PROFILE: "",
    AWS_SESSION_TOKEN: "",
    ...Object.fromEntries(SERVICES.map((service) => [`AWS_ENDPOINT_URL_${service}`, ""])),
    AWS_IGNORE_CONFIGURED_ENDPOINT_URLS: "false",
  };
}

async function liveInstances(client: EC2Client, filter?: InstanceFilter): Promise<Instance[]> {
  const Filters = filter && [{ Name: "tag" in filter ? `tag:${filter.tag}` : filter.name, Values: [filter.value] }];
  const instances: Instance[] = [];
  for await (const { Reservations = [] } of paginateDescribeInstances({ client }, { Filters })) {
    instances.push(...Reservations.flatMap(({ Instances = [] }) => Instances));
  }
  return instances.filter(({ State }) => State?.Name !== "terminated");
}
