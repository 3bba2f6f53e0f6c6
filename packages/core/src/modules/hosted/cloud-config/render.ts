// Renders the cloud config from the user's ConfigMap and the provider's settings.

import { messageOf } from "../../../api/errors.ts";
import { nonEmpty } from "../../../api/json.ts";
import type { ConfigMap } from "../../../api/kinds/builtin.ts";
import { keyOf } from "../../../api/meta.ts";
import type { ObjectRef } from "../../../api/object.ts";
import { decodeText } from "../../../api/text.ts";
import { WaitingError } from "../../../reconciler/waiting.ts";
import type { CloudConfigInput, Platform } from "../../../sdk/platform.ts";
import { isStoreError } from "../../../store/errors.ts";
import { CLOUD_CONFIG_KEY } from "./flags.ts";

export interface Source {
  ref: ObjectRef;
  key: string;
  configMap: ConfigMap | undefined;
}

interface Rendered extends Pick<ConfigMap, "data" | "binaryData"> {
  secretFiles?: Record<string, string>;
}

/** Returns the chosen key's text, and the other keys (usually certificates), which are copied unchanged. */
function split({ ref, key, configMap }: Source) {
  const title = `The ConfigMap ${keyOf(ref)}`;
  if (!configMap) throw new WaitingError(`${title} does not exist`);
  const { [key]: text, ...data } = configMap.data ?? {};
  const { [key]: binary, ...binaryData } = configMap.binaryData ?? {};
  if (text === undefined && binary === undefined) throw new WaitingError(`${title} has no key "${key}"`);
  if (CLOUD_CONFIG_KEY in data || CLOUD_CONFIG_KEY in binaryData)
    throw new WaitingError(
      `${title} has both "${key}" and "${CLOUD_CONFIG_KEY}", which would be overwritten: remove one`,
    );
  const bytes = text === undefined ? Buffer.from(binary ?? "", "base64") : Buffer.from(text);
  return { text: decodeText(bytes, `The key "${key}" of the ConfigMap ${keyOf(ref)}`), data, binaryData };
}

/** The result is empty if neither the user nor the provider supplies anything, which is normal on some platforms. */
export async function renderCloudConfig(
  source: Source | undefined,
  platform: Platform | undefined,
  input: Omit<CloudConfigInput, "text">,
): Promise<Rendered> {
  try {
    const { text: own, data, binaryData } = source ? split(source) : { text: "", data: {}, binaryData: {} };
    const { text, secretFiles } = (await platform?.cloud?.config({ ...input, text: own })) ?? { text: own };
    return {
      data: nonEmpty({ ...data, ...(text !== "" && { [CLOUD_CONFIG_KEY]: text }) }),
      binaryData: nonEmpty(binaryData),
      secretFiles,
    };
  } catch (error) {
    throw isStoreError(error) ? error : new WaitingError(messageOf(error));
  }
}
