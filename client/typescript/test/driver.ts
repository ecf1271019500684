// Runs the commands of tests/languages/behaviour.toml on this client: one JSON line in, one out.
import { createInterface } from "node:readline";
import { toJson } from "@bufbuild/protobuf";
import { Client, compose, EmailActionSchema, ErrorReason, explain, GrantSchema } from "../src/index.js";

let client: Client | undefined;

async function run(line: string): Promise<object> {
  const command = JSON.parse(line);
  const timeoutMs = command.timeout && command.timeout * 1000;
  if (command.do === "connect") {
    client?.close();
    Object.assign(process.env, command.env);
    client = new Client({ timeoutMs });
    return {};
  }
  if (command.do === "compose") return { action: toJson(EmailActionSchema, compose(command.email)) };
  if (!client) throw new Error("Connect first.");
  if (command.do === "wait") return { grant: toJson(GrantSchema, await client.wait(command.grant, { timeoutMs })) };
  const sendAt = command.options.sendAt && new Date(command.options.sendAt);
  const grant = await client.request(compose(command.email), { ...command.options, context: command.context, sendAt });
  return { grant: toJson(GrantSchema, grant), duplicate: grant.duplicate };
}

for await (const line of createInterface(process.stdin)) {
  const result = await run(line).catch((error) => {
    const { reason, grantId } = explain(error);
    return { error: error.message, reason: ErrorReason[reason], about: grantId };
  });
  console.log(JSON.stringify(result));
}
client?.close();
