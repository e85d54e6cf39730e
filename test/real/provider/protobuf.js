// As much of Protocol Buffers as Terraform's plugin protocol needs: numbered fields that hold bytes or a small integer.

function varint(number) {
  const bytes = [];
  for (; number > 127; number >>>= 7) bytes.push((number & 127) | 128);
  return Buffer.from([...bytes, number]);
}

/** From `{ [field number]: text or bytes }`. */
export function encodeMessage(fields) {
  const parts = Object.entries(fields).flatMap(([number, value]) => {
    if (value === undefined) return [];
    const bytes = Buffer.from(value);
    return [varint((Number(number) << 3) | 2), varint(bytes.length), bytes];
  });
  return Buffer.concat(parts);
}

/** To a function that gives every value of a field. */
export function decodeMessage(bytes = Buffer.alloc(0)) {
  const fields = new Map();
  let at = 0;
  const readVarint = () => {
    for (let number = 0, scale = 1; ; scale *= 128) {
      const byte = bytes[at++];
      number += (byte & 127) * scale;
      if (!(byte & 128)) return number;
    }
  };
  while (at < bytes.length) {
    const [key, number] = [readVarint(), readVarint()];
    if (!fields.has(key >> 3)) fields.set(key >> 3, []);
    fields.get(key >> 3).push((key & 7) === 0 ? number : bytes.subarray(at, (at += number)));
  }
  return (number) => fields.get(number) ?? [];
}
