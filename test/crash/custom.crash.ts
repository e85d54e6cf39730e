import { killsAroundCalls, killsInsidePulumi, useDrill } from "./series.js";
import { customSite } from "./sites.js";

describe("custom", () => {
  const drill = useDrill(customSite);

  killsAroundCalls(drill);

  test("a deploy is killed inside the update that moves the address", () =>
    drill().insideOperation(drill().good, "move"));

  killsInsidePulumi(drill, 1);
});
