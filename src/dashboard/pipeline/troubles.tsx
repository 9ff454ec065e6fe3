import type { VNode } from "preact";
import type { StatusReply } from "../../protocol/status.ts";
import { Findings, Notice } from "../parts/notices.tsx";

/** The pipeline's error, and its warnings. A wait that has lasted is shown on every tab, since it holds up them all. */
export function Troubles({ status, withWarnings }: Readonly<{ status: StatusReply; withWarnings: boolean }>): VNode {
  const { error, warnings, lag } = status;
  return (
    <>
      {error && <Notice problem={error} level={status.status === "FAILED" ? "error" : "warning"} />}
      <Findings findings={warnings.filter(({ code }) => withWarnings || code === lag.cause?.code)} />
    </>
  );
}
