/** As a key in an object literal, quoted only where it must be. */
export function propertyName(name: string): string {
  return /^[A-Za-z]\w*$/.test(name) ? name : JSON.stringify(name);
}
