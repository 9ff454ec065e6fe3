import { useState } from "preact/hooks";
import type { StatusReply } from "../../protocol/status.ts";
import { client } from "../state/api.ts";
import { type Action, useAction } from "../state/requests.ts";

export interface CutoverOptions {
  readonly freeze: boolean;
  readonly reverse: boolean;
  readonly force: boolean;
  readonly timeout: string;
}

export interface CutoverAttempt extends Pick<Action, "busy" | "failure"> {
  readonly options: CutoverOptions;
  readonly choose: (changed: Partial<CutoverOptions>) => void;
  readonly begin: () => void;
  /** Drops a refusal, whose cause may have been mended since. */
  readonly forgetRefusal: () => void;
}

const DEFAULTS: CutoverOptions = { freeze: false, reverse: false, force: false, timeout: "1m" };

/** The pipeline's page holds this, so that a cutover and its refusal outlast a visit to another tab. */
export function useCutoverAttempt({ pipelineId, cutOver }: StatusReply): CutoverAttempt {
  const [options, setOptions] = useState(DEFAULTS);
  const { busy, failure, run } = useAction([options, cutOver]);
  return {
    busy,
    failure,
    options,
    choose: (changed) => setOptions({ ...options, ...changed }),
    forgetRefusal: () => failure && setOptions({ ...options }),
    begin: () => run(() => client.cutover(pipelineId, options).then(() => setOptions(DEFAULTS))),
  };
}
