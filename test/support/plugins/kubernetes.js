// A stand-in for the Kubernetes provider, on the cluster of test/support/kubernetes.
import { isDeepStrictEqual } from "node:util";
import { ask } from "../kubernetes/client.js";
import { partialFailure, reveal, serve, typeOf } from "./serve.js";

const kindOf = (urn) => typeOf(urn).split(":").at(-1).toLowerCase();

async function apply(urn, inputs) {
  const { object, unready } = await ask("apply", { kind: kindOf(urn), object: reveal(inputs) });
  if (unready) throw partialFailure(unready, object.metadata.name, object);
  return { id: object.metadata.name, outs: object };
}

/** Leaves out what the cluster fills in. */
const wanted = ({ metadata, spec }) => ({ metadata, spec: { ...spec, ports: null, clusterIP: null } });

await serve({
  diff: async (_id, _urn, olds, news) => ({ changes: !isDeepStrictEqual(wanted(reveal(olds)), wanted(reveal(news))) }),
  create: apply,
  update: (_id, urn, _olds, news) => apply(urn, news),
  async read(name, urn) {
    const object = await ask("get", { kind: kindOf(urn), name });
    return object ? { id: name, props: object } : { id: "", props: {} };
  },
  delete: (name, urn) => ask("remove", { kind: kindOf(urn), name }),
});
