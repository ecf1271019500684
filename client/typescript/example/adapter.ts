// An adapter: consumes a grant, hands the rendered email to an SMTP relay on this machine, and reports.
//
//   node dist/example/adapter.js 127.0.0.1:2525 GRANT < action.json
//
// It speaks SMTP itself, because mail libraries deliver to some recipients when others are refused.
import { connect } from "node:net";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { fromJsonString } from "@bufbuild/protobuf";
import { Client, Denied, type Email, EmailActionSchema, Outcome, type Result, State } from "../src/index.js";

const [address, grantId] = process.argv.slice(2);
const action = fromJsonString(EmailActionSchema, await text(process.stdin));
const relay = connect({ host: address.split(":")[0], port: Number(address.split(":")[1]), noDelay: true });
const lines = createInterface(relay)[Symbol.asyncIterator]();

/** The relay's whole reply, or nothing if the connection broke. */
async function say(command?: string): Promise<string> {
  if (command) relay.write(`${command}\r\n`);
  for (let reply = ""; ; ) {
    const line = await lines.next().catch(() => undefined);
    if (!line || line.done) return "";
    reply += `${line.value} `;
    if (line.value[3] !== "-") return reply.trim();
  }
}

function failure(reply: string, withoutReply: Outcome, about = ""): Result {
  const outcome = reply.startsWith("5") ? Outcome.REFUSED : reply.startsWith("4") ? Outcome.NOT_SENT : withoutReply;
  return [outcome, about + (reply || "The connection broke.")];
}

async function deliver(email: Email): Promise<Result> {
  const options = (email.smtputf8 ? " SMTPUTF8" : "") + (email.eightBit ? " BODY=8BITMIME" : "");
  const steps = [`MAIL FROM:<${email.sender}>${options}`, ...email.recipients.map((to) => `RCPT TO:<${to}>`), "DATA"];
  for (const step of steps) {
    const reply = await say(step);
    if (!/^(25|354)/.test(reply)) return failure(reply, Outcome.NOT_SENT, `${step}: `); // Then nobody gets it.
  }
  const stuffed = Buffer.from(email.mime).toString("latin1").replaceAll("\r\n.", "\r\n..");
  await new Promise((written) => relay.write(stuffed, "latin1", written));
  if (email.leaseIsShort()) return [Outcome.NOT_SENT, "The lease was about to end."];
  const reply = await say("."); // The point of no return.
  return reply.startsWith("2") ? [Outcome.ACCEPTED, reply] : failure(reply, Outcome.UNCERTAIN);
}

const client = new Client();
try {
  // Before Consume, so that an outage spends nothing.
  if (!(await say()).startsWith("220") || !(await say("EHLO localhost")).startsWith("250")) {
    throw new Error(`The relay at ${address} is not ready.`);
  }
  const grant = await (await client.consume(grantId, action)).send(deliver);
  console.log(State[grant.state], grant.reason);
} catch (error) {
  if (!(error instanceof Denied)) throw error;
  console.error(error.message);
  process.exitCode = 1;
} finally {
  relay.destroy();
  client.close();
}
