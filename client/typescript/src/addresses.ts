import rfc5322 from "email-addresses";
import { toASCII } from "tr46";

export interface Person {
  name?: string;
  address: string;
}

// The library reads RFC 5322. These patterns only turn what people type into that: they use semicolons and
// line breaks between addresses, and leave names unquoted.
const QUOTED = String.raw`"(?:[^"\\]|\\.)*"`;
const BARE = String.raw`(?:mailto:)?([^\s"(),;<>\[\]\\]+)`;
const ITEM = new RegExp(String.raw`((?:${QUOTED}|\([^()]*\)|<[^<>]*>|[^,;\r\n"()<>])*)(.|$)`, "gs");
const NAME_FIRST = new RegExp(String.raw`^((?:${QUOTED}|[^"<>])*)<\s*${BARE}\s*>$`, "i");
const ADDRESS_FIRST = new RegExp(String.raw`^${BARE}(?:\s*\(([^()]*)\))?$`, "i");
const ALL_QUOTED = new RegExp(`^${QUOTED}$`);
const IDNA = {
  checkBidi: true,
  checkHyphens: true,
  checkJoiners: true,
  useSTD3ASCIIRules: true,
  verifyDNSLength: true,
};
// Far over what the gate takes, and little enough for both libraries to be quick.
const MAX_ITEM = 2000;

const quoted = (text: string) => JSON.stringify(text.length <= 80 ? text : `${text.slice(0, 77)}...`);

/** The people in a string such as `"Doe, Jane" <jane@example.com>; joe@example.com`. */
export function parseAddresses(text: string, field: string): Person[] {
  const people = [];
  for (const { 1: item, 2: end, index } of text.matchAll(ITEM)) {
    if (!",;\r\n".includes(end)) throw new Error(`${field}: ${quoted(text.slice(index))} has an unmatched ${end}.`);
    if (item.trim()) people.push(parseOne(item.trim(), field));
  }
  return people;
}

/** With the domain in lowercase A-labels. The local part is kept, since its case may matter. */
export function tidy(person: Person, field: string): Required<Person> {
  const at = typeof person?.address === "string" ? person.address.lastIndexOf("@") : -1;
  if (at < 1) throw new Error(`${field}: expected a string, or an object whose address is name@example.com.`);
  const domain = person.address.slice(at + 1).trim();
  const ascii = /^[ -~]+$/.test(domain) ? domain.toLowerCase() : domain.length <= MAX_ITEM && toASCII(domain, IDNA);
  if (!ascii) throw new Error(`${field}: ${quoted(domain)} is not a valid domain.`);
  return { name: person.name?.trim() ?? "", address: `${person.address.slice(0, at).trim()}@${ascii}` };
}

function parseOne(item: string, field: string): Person {
  const refusal = (problem: string) => new Error(`${field}: ${quoted(item)} ${problem}`);
  if (item.length > MAX_ITEM) throw refusal("is too long for an address.");
  const [nameFirst, addressFirst] = [NAME_FIRST.exec(item), ADDRESS_FIRST.exec(item)];
  if (!nameFirst && !addressFirst && item.includes("@")) {
    throw refusal("has no clear address. Write Name <name@example.com>, with commas between addresses.");
  }
  const name = (nameFirst?.[1] ?? addressFirst?.[2] ?? "").trim();
  const address = nameFirst?.[2] ?? addressFirst?.[1] ?? item;
  const repeatsAddress = name.replace(/^'+|'+$/g, "").toLowerCase() === address.toLowerCase();
  if (nameFirst && name.replace(new RegExp(QUOTED, "g"), "").includes("@") && !repeatsAddress) {
    throw refusal("could be read as two addresses. Put a comma between them, or put the name in double quotes.");
  }
  const phrase = ALL_QUOTED.test(name) ? name : `"${name.replace(/["\\]/g, "\\$&")}"`;
  const parsed = rfc5322.parseOneAddress({ input: `${phrase} <${address}>`, rfc6532: true });
  if (parsed?.type !== "mailbox") {
    throw refusal("is not an email address. Write name@example.com, and put a name that has a comma in quotes.");
  }
  return tidy({ name: parsed.name ?? "", address: parsed.address }, field);
}
