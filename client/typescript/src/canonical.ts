import { createHash } from "node:crypto";
import { type ReflectMessage, reflect } from "@bufbuild/protobuf/reflect";
import { BinaryWriter, WireType } from "@bufbuild/protobuf/wire";
import { type EmailAction, EmailActionSchema } from "./gen/sendlatch/v1/action_pb.js";

/** The action has a field from a newer release, so this program would see only part of the email. */
export class UnknownField extends Error {}

/** The canonical encoding of an action, as action.proto defines it. */
export function encode(action: EmailAction): Uint8Array {
  return write(reflect(EmailActionSchema, action));
}

/** The lowercase hex SHA-256 that an approval is tied to. */
export function fingerprint(action: EmailAction): string {
  return createHash("sha256").update("sendlatch.v1.EmailAction\0").update(encode(action)).digest("hex");
}

function write(message: ReflectMessage): Uint8Array {
  if (message.getUnknown()?.length) {
    throw new UnknownField(`${message.desc.name} has a field that this release does not know.`);
  }
  const out = new BinaryWriter();
  for (const field of message.sortedFields.filter((one) => message.isSet(one))) {
    const values: unknown[] = field.fieldKind === "list" ? [...message.get(field)] : [message.get(field)];
    for (const value of values) {
      if (typeof value === "boolean") {
        out.tag(field.number, WireType.Varint).bool(value);
        continue;
      }
      // An encoder would quietly turn a lone surrogate into U+FFFD.
      if (typeof value === "string" && !value.isWellFormed()) throw new Error(`${field.name} is not valid Unicode.`);
      const body =
        typeof value === "string"
          ? Buffer.from(value)
          : value instanceof Uint8Array
            ? value
            : write(value as ReflectMessage);
      if (body.length || field.fieldKind === "list") out.tag(field.number, WireType.LengthDelimited).bytes(body);
    }
  }
  return out.finish();
}
