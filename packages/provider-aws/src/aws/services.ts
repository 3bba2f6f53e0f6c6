// The SDK's clients, each loaded when it is first called: together they cost seconds and hundreds of megabytes.

import { createRequire } from "node:module";
import type { CloudWrite } from "@ironherd/core/provider";
import { requestHandler } from "./proxy.ts";

/** They are CommonJS, and `import()` would first scan megabytes for the names that they export. */
const load = createRequire(import.meta.url);

interface Sdks {
  autoscaling: typeof import("@aws-sdk/client-auto-scaling");
  ec2: typeof import("@aws-sdk/client-ec2");
  elb: typeof import("@aws-sdk/client-elastic-load-balancing");
  elbv2: typeof import("@aws-sdk/client-elastic-load-balancing-v2");
  s3: typeof import("@aws-sdk/client-s3");
  secretsmanager: typeof import("@aws-sdk/client-secrets-manager");
  ssm: typeof import("@aws-sdk/client-ssm");
  sts: typeof import("@aws-sdk/client-sts");
}

export type Service = keyof Sdks;

export const SERVICES: Record<Service, { module: string; client: string }> = {
  autoscaling: { module: "@aws-sdk/client-auto-scaling", client: "AutoScalingClient" },
  ec2: { module: "@aws-sdk/client-ec2", client: "EC2Client" },
  elb: { module: "@aws-sdk/client-elastic-load-balancing", client: "ElasticLoadBalancingClient" },
  elbv2: { module: "@aws-sdk/client-elastic-load-balancing-v2", client: "ElasticLoadBalancingV2Client" },
  s3: { module: "@aws-sdk/client-s3", client: "S3Client" },
  secretsmanager: { module: "@aws-sdk/client-secrets-manager", client: "SecretsManagerClient" },
  ssm: { module: "@aws-sdk/client-ssm", client: "SSMClient" },
  sts: { module: "@aws-sdk/client-sts", client: "STSClient" },
};

type ActionOf<Export> = Export extends `${infer Action}Command` ? Action : never;

type Command<S extends Service, Action extends string> = Sdks[S][`${Action}Command` & keyof Sdks[S]] extends {
  prototype: {
    input: infer Input;
    resolveMiddleware(...args: never[]): (args: never) => Promise<{ output: infer Out }>;
  };
}
  ? { input: Input; output: Out }
  : never;

/** Calls one of a service's actions by name. A listing comes back whole, however many pages it takes, unless it has `MaxRecords`. */
export type Caller<S extends Service> = <Action extends ActionOf<keyof Sdks[S]>>(
  action: Action,
  input: Command<S, Action>["input"],
  /** For a dry run, where the request does not show it. */
  known?: Pick<CloudWrite, "ownTags">,
) => Promise<Command<S, Action>["output"]>;

export type Callers = { [S in Service]: Caller<S> };

export interface Credentials {
  accessKeyId: string;
  secretAccessKey: string;
  sessionToken?: string;
  expiration?: Date;
}

export type Fields = Record<string, unknown>;

export interface Client {
  send(action: string, input: object, signal: AbortSignal): Promise<Fields>;
  presign(action: string, input: object, expiresIn: number): Promise<string>;
  close(): void;
}

interface SdkClient {
  send(command: object, options: { abortSignal: AbortSignal }): Promise<Fields>;
  destroy(): void;
}

export async function openClient(service: Service, region: string, credentials: Credentials): Promise<Client> {
  const sdk = load(SERVICES[service].module) as Record<string, new (input: object) => object>;
  const client = new sdk[SERVICES[service].client]!({
    region,
    // Copied, because the SDK mutates it.
    credentials: { ...credentials },
    // A retry by the SDK could be refused after the first try had made something.
    maxAttempts: 1,
    requestHandler: await requestHandler(),
  }) as SdkClient;
  return {
    send: (action, input, abortSignal) => client.send(new sdk[`${action}Command`]!(input), { abortSignal }),
    presign(action, input, expiresIn) {
      const { getSignedUrl } = load("@aws-sdk/s3-request-presigner") as typeof import("@aws-sdk/s3-request-presigner");
      return getSignedUrl(client as never, new sdk[`${action}Command`]!(input) as never, { expiresIn });
    },
    close: () => client.destroy(),
  };
}
