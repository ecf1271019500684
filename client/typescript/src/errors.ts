import { durationMs } from "@bufbuild/protobuf/wkt";
import { Code, ConnectError } from "@connectrpc/connect";
import { type Denial, DenialReason, ErrorReason } from "./gen/sendlatch/v1/gate_pb.js";

// How a connection that breaks in the middle of a call is reported.
const BROKEN = [Code.Unavailable, Code.Aborted, Code.Canceled, Code.Internal];

/** Consume gave nothing to send. The grant is not spent by a denial. */
export class Denied extends Error {
  readonly reason: DenialReason;
  readonly changedFields: string[];
  /** With REJECTED: a reviewer wants a redraft, and the message ends with their feedback. */
  readonly changesRequested: boolean;
  /** With TOO_EARLY: how long is left to wait, or 0 if that is not known. */
  readonly retryAfterMs: number;

  constructor(denial?: Denial) {
    const reason = denial?.reason ?? DenialReason.UNSPECIFIED;
    super(`${DenialReason[reason]}: ${denial?.message}`);
    this.reason = reason;
    this.changedFields = denial?.changedFields ?? [];
    this.changesRequested = denial?.changesRequested ?? false;
    this.retryAfterMs = denial?.retryAfter ? durationMs(denial.retryAfter) : 0;
  }
}

/** Why a call failed, and the existing grant that it is about, if any. UNSPECIFIED if the fault is not the gate's. */
export function explain(error: unknown): { reason: ErrorReason; grantId: string } {
  if (!(error instanceof ConnectError)) return { reason: ErrorReason.UNSPECIFIED, grantId: "" };
  const name = error.metadata.get("sendlatch-reason") ?? (BROKEN.includes(error.code) ? "UNAVAILABLE" : "UNSPECIFIED");
  const reason = ErrorReason[name as keyof typeof ErrorReason] ?? ErrorReason.UNSPECIFIED;
  return { reason, grantId: error.metadata.get("sendlatch-grant") ?? "" };
}

export function isTransient(error: unknown): boolean {
  return [ErrorReason.UNAVAILABLE, ErrorReason.BUSY].includes(explain(error).reason);
}
