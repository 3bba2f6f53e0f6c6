import {
  type Context,
  defineInfraMachine,
  defineProvider,
  defineTemplate,
  type Instance,
  type MachineContext,
  ProviderError,
} from "@ironherd/core/provider";
import * as z from "zod";
import { cloudApi, type Server } from "./api.js";

// One schema gives the type, the validation, the defaults and the CRD.
export const AcmeMachine = defineInfraMachine({
  version: "v1alpha1",
  kind: "AcmeMachine",
  description: "One Acme server.",
  spec: z.object({ size: z.enum(["small", "large"]).default("small") }),
});

/** What is settled before a create. The engine records it, so that a retry asks for the same. */
interface Inputs {
  size: string;
  image: string;
}

const ID_PREFIX = "acme:///";
const idOf = (providerID: string) => providerID.slice(ID_PREFIX.length);

const instanceOf = ({ id, state, address, labels }: Server): Instance => ({
  providerID: ID_PREFIX + id,
  identity: labels.identity,
  state,
  addresses: [{ type: "InternalIP", address }],
});

function apiFor({ host: { env }, signal }: Context) {
  if (env.ACME_URL && env.ACME_TOKEN) return cloudApi(env.ACME_URL, env.ACME_TOKEN, signal);
  throw new ProviderError("Unauthorized", "Give the manager ACME_URL and ACME_TOKEN");
}

export default defineProvider({
  name: "acme",
  description: "Servers on Acme.",
  kinds: [AcmeMachine, defineTemplate(AcmeMachine)],
  machine: {
    kind: AcmeMachine,
    async connect(context: MachineContext<Inputs>) {
      const { identity, providerID, cluster } = context;
      const api = apiFor(context);
      return {
        // An empty search in another account must never pass for "gone".
        account: `Acme account ${(await api.account()).id}`,
        // Acme has no idempotency key, so after a create without an answer the engine waits this long for a search.
        idempotent: false,
        settleMs: 5_000,
        pollMs: 1_000,
        async observe() {
          const tagged = await api.servers("identity", identity);
          const untagged =
            providerID && !tagged.some(({ id }) => id === idOf(providerID)) && (await api.server(idOf(providerID)));
          return [...tagged, ...(untagged ? [untagged] : [])].map(instanceOf);
        },
        resolve: async ({ size }) => ({ size, image: (await api.latestImage()).id }),
        async create(inputs, bootstrap) {
          const labels = { identity, cluster: cluster?.identity };
          return instanceOf(await api.launch({ ...inputs, labels, userData: bootstrap.value.toString("base64") }));
        },
        delete: async (id) => void (await api.destroy(idOf(id))),
      };
    },
    async list(context, of) {
      return (
        await apiFor(context).servers("cluster", of?.anyCluster ? "" : (context.cluster?.identity ?? "none"))
      ).map(instanceOf);
    },
  },
});
