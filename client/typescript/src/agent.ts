import { setTimeout as sleep } from "node:timers/promises";
import { clone, type MessageInitShape } from "@bufbuild/protobuf";
import { timestampFromDate, timestampMs } from "@bufbuild/protobuf/wkt";
import { type Client, Code, ConnectError } from "@connectrpc/connect";
import { encode } from "./canonical.js";
import { stopwatch, verified } from "./dispatchable.js";
import { isTransient } from "./errors.js";
import { checkFields } from "./fields.js";
import { type EmailAction, EmailActionSchema } from "./gen/sendlatch/v1/action_pb.js";
import { type GateService, RequestRequestSchema } from "./gen/sendlatch/v1/gate_pb.js";
import { type Grant, State } from "./gen/sendlatch/v1/grant_pb.js";

type Gate = Client<typeof GateService>;

export const RETRY_DELAY_MS = 100;
// Node's timers overflow after 24 days.
const MAX_WATCH_MS = 86_400_000;
const MAX_WAIT_FOR_SEND_AT_MS = 60_000;

/** The fields of RequestRequest, in gate.proto. With `send`, the sidecar's mailer sends the email on approval. */
export interface RequestOptions
  extends Omit<
    MessageInitShape<typeof RequestRequestSchema>,
    "action" | "context" | "sendAt" | "$typeName" | "$unknown"
  > {
  /** For the reviewer to read, and never sent: a string is text, and bytes are an email. */
  context?: string | Uint8Array | (string | Uint8Array)[];
  /** It goes no sooner than this. */
  sendAt?: Date;
  signal?: AbortSignal;
}

export interface WaitOptions {
  /** After this, the grant is returned as it stands, perhaps PENDING. That is no rejection. */
  timeoutMs?: number;
  signal?: AbortSignal;
}

/** `duplicate` says that the request found this grant and made none. */
export type Requested = Grant & { duplicate: boolean };

export async function request(gate: Gate, email: EmailAction, options: RequestOptions): Promise<Requested> {
  if (email?.$typeName !== EmailActionSchema.typeName) throw new TypeError("Make the email with compose().");
  const { context, sendAt, signal, ...fields } = options;
  checkFields(fields, RequestRequestSchema, "A request");
  const action = clone(EmailActionSchema, email);
  encode(action); // On the wire, a lone surrogate would quietly become U+FFFD.
  const items = [context ?? []].flat().map(contextItem);
  const response = await gate.request({ ...fields, action, context: items, sendAt: timestamp(sendAt) }, { signal });
  const grant = response.grant as Grant;
  if (sendAt && !grant.sendAt) {
    // A sidecar that does not know the field has ignored it, and would send on approval.
    if (!response.duplicate) await gate.revoke({ scope: { case: "grantId", value: grant.id } });
    throw new ConnectError(`This sidecar is too old for sendAt. See grant ${grant.id}.`, Code.FailedPrecondition);
  }
  Object.assign(action, { tenant: grant.tenant, actor: grant.actor });
  return { ...grant, action: verified(action, grant.fingerprint), duplicate: response.duplicate };
}

function timestamp(sendAt: Date | undefined) {
  if (sendAt === undefined) return undefined;
  if (sendAt instanceof Date && !Number.isNaN(sendAt.getTime())) return timestampFromDate(sendAt);
  throw new TypeError("sendAt: expected a valid Date.");
}

function contextItem(value: string | Uint8Array) {
  if (typeof value === "string") return { kind: { case: "text" as const, value } };
  if (value instanceof Uint8Array) return { kind: { case: "email" as const, value } };
  throw new TypeError("context: expected strings, and the bytes of emails.");
}

export async function get(gate: Gate, grantId: string, signal?: AbortSignal): Promise<Grant> {
  const grant = (await gate.get({ grantId }, { signal })).grant as Grant;
  if (!grant.purged) verified(grant.action as EmailAction, grant.fingerprint);
  return grant;
}

export async function wait(gate: Gate, grantId: string, timeoutMs: number, signal: AbortSignal): Promise<Grant> {
  if (Number.isNaN(Number(timeoutMs))) throw new TypeError("timeoutMs is a number of milliseconds.");
  const elapsed = stopwatch();
  // A watch reconnects for ever, so a call that can give up first shows that the target is right.
  let grant = await get(gate, grantId, signal);
  while (!isSettled(grant)) {
    const timeLeft = Math.ceil(timeoutMs - elapsed());
    try {
      if (grant.state === State.SUPERSEDED) {
        grant = await get(gate, grant.supersededBy, signal);
        continue;
      }
      if (timeLeft <= 0) break;
      for await (const latest of changes(gate, grant.id, Math.min(timeLeft, MAX_WATCH_MS), signal)) {
        grant = { ...latest, action: grant.action };
        if (isSettled(grant) || grant.state === State.SUPERSEDED) break;
      }
    } catch (error) {
      signal.throwIfAborted();
      if (!isTransient(error)) throw error;
      if (timeLeft <= 0) break;
      await sleep(RETRY_DELAY_MS);
    }
  }
  return grant;
}

/** Ends without an error when it should be opened again at once. */
async function* changes(gate: Gate, grantId: string, timeoutMs: number, signal: AbortSignal): AsyncGenerator<Grant> {
  const left = new AbortController();
  // The library's own timer outlives a stream that is left early, and would keep the process from ending.
  const timer = setTimeout(() => left.abort(), timeoutMs);
  let accepted = false;
  try {
    for await (const response of gate.watch({ grantId }, { signal: AbortSignal.any([signal, left.signal]) })) {
      accepted = true;
      yield* response.grants;
    }
    throw new ConnectError("The watch ended.", Code.Unavailable);
  } catch (cause) {
    const error = ConnectError.from(cause, Code.Unavailable);
    // A token that was removed while it waited may have a successor in its file.
    if (!left.signal.aborted && !(accepted && error.code === Code.Unauthenticated)) throw error;
  } finally {
    clearTimeout(timer);
    left.abort();
  }
}

function isSettled({ state, send, sendAt }: Grant): boolean {
  const farOff = sendAt && timestampMs(sendAt) > Date.now() + MAX_WAIT_FOR_SEND_AT_MS;
  const withMailer = send && ((state === State.APPROVED && !farOff) || state === State.CONSUMED);
  return state !== State.PENDING && state !== State.SUPERSEDED && !withMailer;
}
