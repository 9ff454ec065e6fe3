import type { VNode } from "preact";
import type { LiveStatus } from "../../protocol/status.ts";
import { Deletion } from "../definition/deletion.tsx";
import { Editor } from "../definition/editor.tsx";
import { readDefinition } from "../definition/saving.ts";
import { Failed, Loading } from "../parts/notices.tsx";
import { useLoaded } from "../state/requests.ts";

export function Manage({ status }: { readonly status: LiveStatus }): VNode {
  const id = status.pipelineId;
  const { value, failure } = useLoaded((signal) => readDefinition(id, signal), [id], undefined, [status.sequence]);
  return (
    <>
      <Failed failure={failure} />
      {value ? <Editor loaded={value} /> : !failure && <Loading />}
      <Deletion status={status} etag={value?.etag} />
    </>
  );
}
