import type { VNode } from "preact";
import { useEffect, useRef } from "preact/hooks";
import { Form } from "../parts/controls.tsx";
import { Field } from "../parts/fields.tsx";
import { setToken } from "../state/connection.ts";

export function TokenPage({ refused }: { readonly refused: boolean }): VNode {
  const input = useRef<HTMLInputElement>(null);
  useEffect(() => input.current?.focus(), []);
  return (
    <Form class="card form small" submit={() => setToken(input.current!.value.trim())}>
      <h1>This node needs a token</h1>
      {refused && (
        <p class="notice error" role="alert">
          That token was refused.
        </p>
      )}
      <Field label="Token" hint="The value of http.token. It is kept until this tab is closed.">
        {(ties) => (
          <input {...ties} ref={input} type="password" required pattern="[ -~]+" title="Printable ASCII characters" />
        )}
      </Field>
      <button class="primary">Unlock</button>
    </Form>
  );
}
