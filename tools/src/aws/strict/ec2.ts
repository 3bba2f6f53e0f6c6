import { ClientTokens } from "./client-tokens.ts";
import { checkDependencies } from "./dependencies.ts";
import { describeInstances } from "./describe-instances.ts";
import { describeLaunchTemplates } from "./launch-templates.ts";
import type { Launches } from "./launches.ts";
import { type Ask, listParam, Refusal, type Reply } from "./query.ts";
import { checkLimits } from "./validation.ts";
import type { Visibility } from "./visibility.ts";

export type StrictEc2 = (params: URLSearchParams, region: string, ask: Ask) => Promise<Reply>;

/** EC2's documented rules, laid over moto. Calls must not overlap. */
export function strictEc2(visibility: Visibility, launches: Launches): StrictEc2 {
  const tokens = new ClientTokens();
  return async (params, region, ask) => {
    checkLimits(params);
    switch (params.get("Action")) {
      case "RunInstances":
        return launches.run(params, region, ask);
      case "DescribeInstances":
        refuseHidden(params, (id) => visibility.hiddenFromReads(id));
        return describeInstances(params, ask, visibility);
      case "TerminateInstances":
        refuseHidden(params, (id) => visibility.hiddenFromWrites(id));
        return ask(params);
      case "DescribeLaunchTemplates":
        return describeLaunchTemplates(params, ask);
      // moto cannot launch from a later version that has user data.
      case "CreateLaunchTemplateVersion":
        return ask(new URLSearchParams([...params].filter(([key]) => key !== "LaunchTemplateData.UserData")));
      // moto lacks it, and goes on listing the versions.
      case "DeleteLaunchTemplateVersions":
        return { status: 200, headers: {}, body: Buffer.from("<DeleteLaunchTemplateVersionsResponse/>") };
      case "CreateNatGateway":
      case "CreateRouteTable":
      case "CreateEgressOnlyInternetGateway":
        return tokens.run(params, region, ask);
      default:
        await checkDependencies(params, ask);
        return ask(params);
    }
  };
}

function refuseHidden(params: URLSearchParams, isHidden: (id: string) => boolean): void {
  const ids = listParam(params, "InstanceId").filter(isHidden);
  if (ids.length === 0) return;
  const subject = ids.length === 1 ? `ID '${ids[0]}' does` : `IDs '${ids.join(", ")}' do`;
  throw new Refusal("InvalidInstanceID.NotFound", `The instance ${subject} not exist`);
}
