// Jest's side of the bed.
import { startBed, type Bed } from "./bed.js";

/** One bed for the tests of a file or a `describe`, emptied after each. The object is filled in before the first test. */
export function useBed(...args: Parameters<typeof startBed>): Bed {
  const bed = {} as Bed;
  beforeAll(async () => void Object.assign(bed, await startBed(...args)));
  afterEach(() => bed.reset());
  afterAll(() => bed.stop());
  return bed;
}
