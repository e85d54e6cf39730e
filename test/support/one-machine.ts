// A Compute and a Router, for tests that deal with one machine at a time.
import type { Address, Compute, Machine, PlatformParts, RouteRequest, Router } from "../../src/contracts/platform.js";

export function oneMachineAtATime(parts: PlatformParts) {
  const [compute, router] = [parts.compute as Required<Compute>, parts.router as Required<Router>];
  return {
    ...compute,
    ...router,
    compute,
    locate: (id: string, address: Address | null, signal: AbortSignal) => compute.locate([id], address, signal)[0]!,
    move: ({ to, ...place }: Omit<RouteRequest, "targets"> & { to: Machine }, signal: AbortSignal) =>
      router.route({ ...place, targets: [{ release: "r1-aaaaaa", percent: 100, machines: [to] }] }, signal),
    async holder(address: Address, signal: AbortSignal) {
      const shares = await router.read(address, signal);
      const [id = null] = Object.keys(shares);
      expect(shares).toEqual(id === null ? {} : { [id]: 100 });
      return id;
    },
  };
}
