import { fromBinary } from "@bufbuild/protobuf";
import { durationMs } from "@bufbuild/protobuf/wkt";
import { type Client, createContextKey, createContextValues } from "@connectrpc/connect";
import { fingerprint } from "./canonical.js";
import { type EmailAction, EmailActionSchema } from "./gen/sendlatch/v1/action_pb.js";
import type { Claim, GateService, Rendered } from "./gen/sendlatch/v1/gate_pb.js";
import { type Grant, Outcome } from "./gen/sendlatch/v1/grant_pb.js";

/** How long a call is repeated for, if that is longer than the client's timeout. */
export const RETRY_MS = createContextKey(0);

/** What a delivery is given. */
export interface Email extends Rendered {
  idempotencyKey: string;
  /** Ask this just before the point of no return, and stop if it is true. */
  leaseIsShort(): boolean;
}

export type Result = [outcome: Outcome, detail: string];

/** Makes one try. It answers REFUSED, NOT_SENT or PAUSED only when nobody can have got the email. */
export type Deliver = (email: Email) => Promise<Result>;

/** An approved email and the right to send it once. Only `Client.consume` makes one. */
export interface Dispatchable {
  /** A fresh copy of the email. Changing it changes nothing that is sent. */
  action(): EmailAction;
  /** Calls `deliver`, at most once ever, and reports its outcome. An exception counts as uncertain. */
  send(deliver: Deliver): Promise<Grant>;
}

/** Milliseconds since it was made. The monotonic clock stops while a machine sleeps, so both are read. */
export function stopwatch(): () => number {
  const [monotonic, wall] = [performance.now(), Date.now()];
  return () => Math.max(performance.now() - monotonic, Date.now() - wall);
}

export function verified(action: EmailAction, expected: string): EmailAction {
  if (fingerprint(action) !== expected) {
    throw new Error("The email does not match its fingerprint, so it must not be sent.");
  }
  return action;
}

export function fromClaim(gate: Client<typeof GateService>, claim: Claim, elapsed: () => number): Dispatchable {
  const action = () => fromBinary(EmailActionSchema, claim.canonical.slice());
  verified(action(), claim.fingerprint);
  const lease = claim.lease ? durationMs(claim.lease) : 0;
  const leaseIsShort = () => lease - elapsed() < Math.min(30_000, lease / 4);
  let spent = false;

  async function attempt(deliver: Deliver): Promise<Result> {
    if (leaseIsShort()) return [Outcome.NOT_SENT, "The lease was about to end, so the email was held back."];
    try {
      return await deliver({ ...(claim.rendered as Rendered), idempotencyKey: claim.idempotencyKey, leaseIsShort });
    } catch {
      return [Outcome.UNCERTAIN, "The delivery threw an exception."];
    }
  }

  return Object.freeze({
    action,
    async send(deliver: Deliver) {
      if (spent) throw new Error("This has been sent already.");
      spent = true;
      const [outcome, detail] = await attempt(deliver);
      // An outcome that is not reported leaves the email uncertain, so it is worth trying for the whole lease.
      const contextValues = createContextValues().set(RETRY_MS, lease - elapsed());
      const report = { grantId: claim.grantId, token: claim.token, outcome, detail };
      return (await gate.report(report, { contextValues })).grant as Grant;
    },
  });
}
