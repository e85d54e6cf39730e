import { killsInsidePulumi, useDrill } from "./series.js";
import { localSite } from "./sites.js";

describe("local", () => {
  const drill = useDrill(localSite);

  test("a deploy is killed after every record", () => drill().afterEachRecord(drill().good));

  killsInsidePulumi(drill, 3);
});
