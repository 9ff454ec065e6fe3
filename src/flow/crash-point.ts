export type CrashPoint =
  | "after-publish"
  | "before-commit"
  | "after-commit"
  | "before-offset-copy"
  | "before-acknowledge"
  | "inside-copy"
  | "ahead-of-checkpoint"
  | "inside-letter-replay"
  | "cutover-frozen"
  | "cutover-prepared"
  | "cutover-stored"
  | "reverse-started";

// SYNCFLOW_CRASH_AT=name or name:n kills the process the nth time that it passes there. Crash tests rely on it.
const [armed, times = "1"] = process.env["SYNCFLOW_CRASH_AT"]?.split(":") ?? [];
let remaining = Number(times);

export function crashPoint(name: CrashPoint): void {
  if (name === armed && --remaining <= 0) process.kill(process.pid, "SIGKILL");
}
