import type { VNode } from "preact";
import { Deletion } from "../definition/deletion.tsx";
import { Editor } from "../definition/editor.tsx";
import { readDefinition } from "../definition/saving.ts";
import { Failed, Loading } from "../parts/notices.tsx";
import { useLoaded } from "../state/requests.ts";

export function Manage({ id }: { readonly id: string }): VNode {
  const { value, failure } = useLoaded((signal) => readDefinition(id, signal), [id]);
  return (
    <>
      <Failed failure={failure} />
      {value ? <Editor loaded={value} /> : !failure && <Loading />}
      <Deletion id={id} />
    </>
  );
}
