export { encode, fingerprint, UnknownField } from "./canonical.js";
export { Client, type ClientOptions, Denied } from "./client.js";
export type { Deliver, Dispatchable, Email, Result } from "./dispatchable.js";
export * from "./gen/sendlatch/v1/action_pb.js";
export * from "./gen/sendlatch/v1/gate_pb.js";
export * from "./gen/sendlatch/v1/grant_pb.js";
