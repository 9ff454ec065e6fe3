import type { ComponentChildren, VNode } from "preact";
import type { Failure } from "../../client/failure.ts";
import type { Finding, Problem } from "../../domain/errors.ts";
import { RemedyLink } from "./remedy-link.tsx";

interface NoticeProps {
  /** The cause of a lag has no fix. */
  readonly problem: Omit<Problem, "fix"> & { readonly fix?: string };
  readonly level?: Finding["level"];
}

export function Notice({ problem, level = "error" }: NoticeProps): VNode {
  return (
    <div class={`notice ${level}`} role={level === "error" ? "alert" : undefined}>
      <p>
        <code>{problem.code}</code> {problem.message}
      </p>
      {problem.fix && (
        <p>
          <b>Fix:</b> {problem.fix} <RemedyLink code={problem.code} />
        </p>
      )}
    </div>
  );
}

export function Findings({ findings }: { readonly findings: readonly Finding[] }): VNode[] {
  return findings.map((finding) => <Notice problem={finding} level={finding.level} />);
}

export function Failed({ failure }: { readonly failure: Failure | undefined }): VNode | null {
  if (!failure) return null;
  return failure.findings.length > 0 ? <Findings findings={failure.findings} /> : <Notice problem={failure} />;
}

export function Success({ children }: { readonly children: ComponentChildren }): VNode {
  return (
    <p class="notice good" role="status">
      {children}
    </p>
  );
}

export function Empty({ title, children }: { readonly title: string; readonly children?: ComponentChildren }): VNode {
  return (
    <div class="empty">
      <h2>{title}</h2>
      {children}
    </div>
  );
}

export function Loading(): VNode {
  return (
    <p class="empty" role="status">
      Loading…
    </p>
  );
}
