// kubeadm's own settings, as Cluster API spells them.

import * as z from "zod";

export const text = z.string().min(1).max(1_024);
export const list = <Item extends z.ZodType>(item: Item) => z.array(item).max(1_000).optional();
export const texts = list(text);
export const seconds = z.int32().min(0).optional();
const flag = z.boolean().optional();

const args = list(z.object({ name: text, value: z.string() }));
export type Args = z.infer<typeof args>;

const extraEnvs = list(
  z.object({ name: text, value: z.string().optional(), valueFrom: z.record(z.string(), z.unknown()).optional() }),
);

const component = z.object({
  extraArgs: args,
  extraEnvs,
  extraVolumes: list(
    z.object({ name: text, hostPath: text, mountPath: text, pathType: text.optional(), readOnly: flag }),
  ),
});

const image = z.object({ imageRepository: text.optional(), imageTag: text.optional() });

const etcd = z
  .object({
    local: image
      .extend({ dataDir: text.optional(), extraArgs: args, extraEnvs, serverCertSANs: texts, peerCertSANs: texts })
      .optional(),
    external: z.object({ endpoints: z.array(text).min(1), caFile: text, certFile: text, keyFile: text }).optional(),
  })
  .refine(({ local, external }) => !(local && external), "must be local or external, not both");

const keyAlgorithm = z.enum(["RSA-2048", "RSA-3072", "RSA-4096", "ECDSA-P256", "ECDSA-P384"]);

export const clusterConfiguration = z.object({
  apiServer: component.extend({ certSANs: texts }).optional(),
  controllerManager: component.optional(),
  scheduler: component.optional(),
  etcd: etcd.optional(),
  dns: image.optional(),
  controlPlaneEndpoint: text.optional().describe("The Cluster's unless set."),
  certificatesDir: text.optional(),
  imageRepository: text.optional(),
  featureGates: z.record(z.string(), z.boolean()).optional(),
  certificateValidityPeriodDays: z.int32().min(1).max(1_095).optional(),
  caCertificateValidityPeriodDays: z.int32().min(1).max(36_500).optional(),
  encryptionAlgorithm: keyAlgorithm.optional(),
});
export type ClusterConfiguration = z.infer<typeof clusterConfiguration>;

const taint = z.object({
  key: text,
  value: z.string().optional(),
  effect: z.enum(["NoSchedule", "PreferNoSchedule", "NoExecute"]),
  timeAdded: text.optional(),
});

const localAPIEndpoint = z
  .object({ advertiseAddress: text.optional(), bindPort: z.int32().min(1).max(65_535).optional() })
  .optional();

const token = z.string().regex(/^[a-z0-9]{6}\.[a-z0-9]{16}$/, "must have the form abcdef.0123456789abcdef");

const nodeSettings = z.object({
  nodeRegistration: z
    .object({
      name: text.optional(),
      criSocket: text.optional(),
      taints: list(taint),
      kubeletExtraArgs: args,
      ignorePreflightErrors: texts,
      imagePullPolicy: z.enum(["Always", "IfNotPresent", "Never"]).optional(),
      imagePullSerial: flag,
    })
    .optional(),
  patches: z.object({ directory: text.optional() }).optional(),
  skipPhases: texts,
  timeouts: z
    .object({
      controlPlaneComponentHealthCheckSeconds: seconds,
      discoverySeconds: seconds,
      etcdAPICallSeconds: seconds,
      kubeletHealthCheckSeconds: seconds,
      kubernetesAPICallSeconds: seconds,
      tlsBootstrapSeconds: seconds,
    })
    .optional(),
});
export type NodeSettings = z.infer<typeof nodeSettings>;

export const initConfiguration = nodeSettings.extend({
  localAPIEndpoint,
  bootstrapTokens: list(
    z.object({
      token,
      description: text.optional(),
      ttlSeconds: seconds,
      expires: text.optional(),
      usages: texts,
      groups: texts,
    }),
  ),
});

const kubeConfig = z.object({
  cluster: z
    .object({
      server: text.optional().describe("The Cluster's endpoint unless set."),
      certificateAuthorityData: z.base64().optional().describe("The cluster's authority unless set."),
      insecureSkipTLSVerify: flag,
      tlsServerName: text.optional(),
      proxyURL: text.optional(),
    })
    .optional(),
  user: z
    .object({
      authProvider: z.object({ name: text, config: z.record(z.string(), z.string()).optional() }).optional(),
      exec: z
        .object({
          command: text,
          args: texts,
          env: list(z.object({ name: text, value: z.string() })),
          apiVersion: text.optional(),
          provideClusterInfo: flag,
        })
        .optional(),
    })
    .optional(),
});

export const joinConfiguration = nodeSettings.extend({
  caCertPath: text.optional(),
  controlPlane: z.object({ localAPIEndpoint }).optional().describe("Only control-plane Machines use it."),
  discovery: z
    .object({
      bootstrapToken: z
        .object({
          token: token.optional().describe("Without it, each Machine gets a short-lived token of its own."),
          apiServerEndpoint: text.optional(),
          caCertHashes: texts,
          unsafeSkipCAVerification: flag,
        })
        .optional(),
      file: z
        .object({ kubeConfigPath: text, kubeConfig: kubeConfig.optional().describe("Written to kubeConfigPath.") })
        .optional(),
      tlsBootstrapToken: token.optional(),
    })
    .refine(({ bootstrapToken, file }) => !(bootstrapToken && file), "takes a bootstrapToken or a file, not both")
    .optional(),
});
