// Cases that repeat a behaviour in a second setting run only in `npm run test:crash`. Some test in `npm test` must show it.

export const IS_FULL_MATRIX = Reflect.get(globalThis, "FULL_MATRIX") === true;

/** `test` for such a case. */
export function matrixTest(title: string, body: () => Promise<void>): void {
  if (IS_FULL_MATRIX) test(title, body);
}
