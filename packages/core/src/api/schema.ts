import * as z from "zod";

export const UNSUPPORTED = "x-ironherd-unsupported";

/** An upstream field that is not implemented. It is refused unless it is empty or one of `upstreamDefaults`. */
export const unsupported = (...upstreamDefaults: unknown[]) =>
  z
    .unknown()
    .meta({ [UNSUPPORTED]: upstreamDefaults })
    .optional();

const DNS_LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?";
const DNS_NAME = `${DNS_LABEL}(\\.${DNS_LABEL})*`;
const LABEL_WORD = "[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?";
const matching = (pattern: string, rule: string) => z.string().regex(new RegExp(`^${pattern}$`), rule);

export const objectName = matching(
  DNS_NAME,
  'must be lower-case letters, digits, "-" and ".", with a letter or digit at each end',
).max(253);

export const namespaceName = matching(
  DNS_LABEL,
  'must be lower-case letters, digits and "-", with a letter or digit at each end',
).max(63);

export const labelKey = matching(
  `(${DNS_NAME}/)?${LABEL_WORD}`,
  'must be an optional "domain/" and at most 63 letters, digits, "-", "_" and "."',
).max(317);

export const labelValue = matching(
  `(${LABEL_WORD})?`,
  'must be at most 63 letters, digits, "-", "_" and ".", with a letter or digit at each end',
);

export const stringMap = z.record(z.string(), z.string());
export const labels = z.record(labelKey, labelValue);
export const annotations = z.record(labelKey, z.string());
export const templateMetadata = z.object({ labels: labels.optional(), annotations: annotations.optional() });

export const text = z.string().min(1).max(1_024);
export const int32 = z.int32().meta({ format: "int32" });
export const natural = z.int32().min(0).meta({ format: "int32" });
export const port = z.int32().min(1).max(65_535);
export const time = z.iso.datetime({ offset: true, error: "must be a time such as 2030-01-31T12:00:00Z" });

export const intOrPercent = z
  .custom<number | string>(
    (value) => (typeof value === "string" ? /^\d+%$/.test(value) : natural.safeParse(value).success),
    'must be a whole number or a percentage such as "25%"',
  )
  .meta({ "x-kubernetes-int-or-string": true });

/** A count given as a number, or as a percentage of `total`. */
export const resolveCount = (value: number | string, total: number, round: (n: number) => number) =>
  typeof value === "number" ? value : round((Number.parseInt(value) * total) / 100);

/** Names an object in the same namespace. */
export const reference = z.object({ apiGroup: objectName, kind: text, name: objectName });
export type TypedReference = z.infer<typeof reference>;

export const endpoint = z.object({ host: z.string().optional(), port: natural.max(65_535).optional() });

export const address = z.object({
  type: z.enum(["Hostname", "ExternalIP", "InternalIP", "ExternalDNS", "InternalDNS"]),
  address: z.string(),
});
export type Address = z.infer<typeof address>;

export const failureDomain = z.object({
  name: text,
  controlPlane: z.boolean().optional(),
  attributes: stringMap.optional(),
});
export type FailureDomain = z.infer<typeof failureDomain>;

export const gates = z
  .array(z.object({ conditionType: labelKey, polarity: z.enum(["Positive", "Negative"]).optional() }))
  .max(32);

export const replicaCounts = z.object({
  replicas: int32.optional(),
  readyReplicas: int32.optional(),
  availableReplicas: int32.optional(),
  upToDateReplicas: int32.optional(),
});
