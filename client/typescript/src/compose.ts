import { create, type MessageInitShape } from "@bufbuild/protobuf";
import { type Person, parseAddresses, tidy } from "./addresses.js";
import { checkFields } from "./fields.js";
import { type EmailAction, EmailActionSchema } from "./gen/sendlatch/v1/action_pb.js";

/** name@example.com or Name <name@example.com>, one or several to a string; or name and address apart. */
export type People = string | Person | (string | Person)[];

const PEOPLE = ["sender", "to", "cc", "bcc", "replyTo"] as const;
type Role = (typeof PEOPLE)[number];

/** The fields of EmailAction, with its people as someone would type them. */
export type Draft = Omit<MessageInitShape<typeof EmailActionSchema>, Role | "$typeName" | "$unknown"> & {
  [role in Role]?: People;
};

export function compose(draft: Draft): EmailAction {
  const people = Object.fromEntries(PEOPLE.map((role) => [role, undefined]));
  checkFields({ ...draft, ...people }, EmailActionSchema, "An email");
  const [senders, to, cc, bcc, replyTo] = PEOPLE.map((role) =>
    [draft[role] ?? []]
      .flat()
      .flatMap((one) => (typeof one === "string" ? parseAddresses(one, role) : tidy(one, role))),
  );
  if (senders.length !== 1) throw new Error(`sender: an email has one sender, and this names ${senders.length}.`);
  return create(EmailActionSchema, { ...draft, sender: senders[0], to, cc, bcc, replyTo });
}
