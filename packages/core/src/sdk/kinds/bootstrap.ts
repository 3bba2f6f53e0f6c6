import * as z from "zod";
import { baseStatus } from "../../api/conditions.ts";
import { ageColumn, conditionColumn, defineKind, type Kind, type KindDefinition } from "../../api/kind.ts";
import { clusterColumn } from "./infrastructure.ts";

const status = baseStatus.extend({
  initialization: z.object({ dataSecretCreated: z.boolean().optional() }).optional(),
  dataSecretName: z.string().optional(),
});

type Definition<Spec extends z.ZodType> = Omit<KindDefinition<Spec, z.ZodType>, "group" | "status" | "contract"> & {
  group?: string;
};

/** Defines a kind from which a Machine's bootstrap data is made. The engine writes its status. */
export const defineBootstrapConfig = <Spec extends z.ZodType>(definition: Definition<Spec>): Kind<Spec> =>
  defineKind({
    group: "bootstrap.cluster.x-k8s.io",
    ...definition,
    contract: "v1beta2",
    status,
    columns: [clusterColumn, conditionColumn("Ready", "Ready"), ...(definition.columns ?? []), ageColumn],
  });
