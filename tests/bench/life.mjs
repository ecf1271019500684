// The median milliseconds for Request, Approve, Consume and Report through the TypeScript client.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { Client, Outcome, State } from "../../client/typescript/dist/src/index.js";

const [agent, reviewer, adapter] = [undefined, ...process.argv.slice(2)].map((token) => new Client({ token }));
const times = [];
for (let count = 0; count < 200; count++) {
  const started = performance.now();
  const people = { sender: { address: "bot@acme.example" }, to: [{ address: "a@x.example" }] };
  const action = { ...people, subject: randomUUID(), text: "All green this week. ".repeat(92) };
  const { id, fingerprint } = (await agent.gate.request({ action })).grant;
  await reviewer.gate.approve({ form: { case: "shown", value: { grantId: id, fingerprint } } });
  const grant = await (await adapter.consume(id, fingerprint)).send(async () => [Outcome.ACCEPTED, "250 OK"]);
  assert.equal(grant.state, State.SENT);
  times.push(performance.now() - started);
}
console.log(times.sort((a, b) => a - b)[100]);
for (const client of [agent, reviewer, adapter]) client.close();
