import { acceptance } from "../../api/conditions.ts";
import { ClusterClass, templateRefsOf } from "../../api/kinds/cluster-class.ts";
import { beside, isDeleting, ownedBy, typeOf } from "../../api/meta.ts";
import type { KubeObject } from "../../api/object.ts";
import { refusalOf } from "../../api/validate.ts";
import { defineController } from "../../reconciler/define-controller.ts";
import { withOwner } from "../../reconciler/ownership.ts";
import { statusWith } from "../../reconciler/status.ts";
import { done } from "../../runtime/work-queue.ts";

/** Makes a class own its templates, which is how clusterctl finds them for a move. */
export const classController = () =>
  defineController<ClusterClass>({
    name: "clusterclass",
    for: ClusterClass,
    pause: "skip",
    takesSpares: true,
    async reconcile(object, ctx) {
      for (const { ref } of refusalOf(ClusterClass, object) ? [] : templateRefsOf(object.spec)) {
        const template = await ctx.read.get<KubeObject>(typeOf(ref), beside(object, ref.name));
        const ownerReferences = template && withOwner(template, ownedBy(object));
        if (ownerReferences)
          await ctx.objects.patch((await ctx.types.resolve(typeOf(ref)))!, template, { metadata: { ownerReferences } });
      }
      return done;
    },
    status: (object, ctx) =>
      isDeleting(object)
        ? undefined
        : {
            ...statusWith(ctx, object, { SpecAccepted: acceptance(refusalOf(ClusterClass, object)) }),
            observedGeneration: object.metadata.generation,
          },
  });
