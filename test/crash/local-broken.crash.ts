import { useDrill } from "./series.js";
import { localSite } from "./sites.js";

describe("local", () => {
  const drill = useDrill(localSite);

  test("a deploy of a green that fails its checks is killed after every record once green exists", () =>
    drill().afterEachRecord(drill().sick, (type, earlier) => [...earlier, type].includes("stack-created")));

  test("a deploy of a green that fails under traffic is killed after every record from its move to its condemning", () =>
    drill().afterEachRecord(
      drill().regressing,
      (_type, earlier) => earlier.includes("move-sent") && !earlier.includes("condemned"),
    ));
});
