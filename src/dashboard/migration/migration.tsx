import type { VNode } from "preact";
import type { LiveStatus } from "../../protocol/status.ts";
import type { CutoverAttempt } from "./attempt.ts";
import { Cutover } from "./cutover.tsx";
import { Freeze } from "./freeze.tsx";
import { Result } from "./result.tsx";
import { Stages } from "./stages.tsx";
import { Structure } from "./structure.tsx";

export function Migration({ status, attempt }: Readonly<{ status: LiveStatus; attempt: CutoverAttempt }>): VNode {
  return (
    <>
      <Stages status={status} />
      {status.cutOver === null ? <Cutover status={status} attempt={attempt} /> : <Result status={status} />}
      {status.migration?.frozen && <Freeze status={status} />}
      {status.can.compareStructure && <Structure status={status} comparedAgain={attempt.forgetRefusal} />}
    </>
  );
}
