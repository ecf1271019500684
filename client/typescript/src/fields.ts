// JavaScript has no compiler to catch a misspelt name, and protobuf passes over what it does not know.

import { type DescField, type DescMessage, ScalarType } from "@bufbuild/protobuf";

export function checkNames(given: object, known: string[], what: string): void {
  if (typeof given !== "object" || given === null) {
    throw new TypeError(`${what}: expected an object, whose fields are ${known.join(", ")}.`);
  }
  const unknown = Object.keys(given).find((name) => !known.includes(name) && !name.startsWith("$"));
  if (unknown) throw new TypeError(`${what} has no field "${unknown}". Its fields are: ${known.join(", ")}.`);
}

/** Throws unless all of `given` would reach a message of this schema. */
export function checkFields(given: object, schema: DescMessage, what: string): void {
  const names = schema.fields.map((field) => field.localName);
  checkNames(given, names, what);
  for (const [name, value] of Object.entries(given)) {
    const field = schema.field[name];
    if (!field || value === undefined || value === null) continue;
    const isList = field.fieldKind === "list";
    if (isList && !Array.isArray(value)) throw new TypeError(`${name}: expected an array.`);
    for (const item of isList ? value : [value]) checkValue(item, field);
  }
}

function checkValue(value: unknown, field: DescField): void {
  const expect = (holds: boolean, type: string) => {
    if (!holds) throw new TypeError(`${field.localName}: expected ${type}.`);
  };
  if (field.message) checkFields(value as object, field.message, field.localName);
  else if (field.scalar === ScalarType.STRING) expect(typeof value === "string", "a string");
  else if (field.scalar === ScalarType.BOOL) expect(typeof value === "boolean", "true or false");
  else if (field.scalar === ScalarType.BYTES) expect(value instanceof Uint8Array, "a Buffer or a Uint8Array");
}
