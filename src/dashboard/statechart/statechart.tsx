import type { ComponentChildren, VNode } from "preact";
import type { ChartState } from "../../protocol/history.ts";
import type { Arrow, Box } from "./layout.ts";

interface Props {
  readonly chart: Box;
  readonly state?: ChartState;
  readonly children?: ComponentChildren;
}

export function Statechart({ chart, state, children }: Props): VNode {
  return (
    <svg
      xmlns="http://www.w3.org/2000/svg"
      class="statechart"
      viewBox={`0 0 ${chart.width} ${chart.height}`}
      role="img"
      aria-label="The pipeline's statechart"
    >
      <title>{`Stays in any state on ${chart.loops.join(", ")}`}</title>
      {children}
      <marker id="head" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="6" markerHeight="6" orient="auto">
        <path d="M0 0L8 4L0 8z" />
      </marker>
      <Inside box={chart} state={state} />
    </svg>
  );
}

/** Draws a box's children. `state` is the part of the state value inside the box, or undefined if it is not active. */
function Inside({ box, state }: { readonly box: Box; readonly state: ChartState | undefined }): VNode {
  return (
    <>
      {box.arrows.map(({ points }) => (
        <polyline points={points.map(({ x, y }) => `${x},${y}`).join(" ")} marker-end="url(#head)" />
      ))}
      {box.arrows.map(labelOf)}
      {box.children.map((child) => {
        const name = child.path.at(-1)!;
        const inner = typeof state === "object" ? state[name] : undefined;
        const kind = child.children.length === 0 ? "leaf" : box.parallel ? "region" : "compound";
        const active = state === name || inner !== undefined;
        return (
          <g
            class={active ? `${kind} active` : kind}
            data-state={child.path.join(".")}
            transform={`translate(${child.x} ${child.y})`}
          >
            {child.loops.length > 0 && <title>{`Stays in ${name} on ${child.loops.join(", ")}`}</title>}
            <rect width={child.width} height={child.height} rx="7" />
            {child.initial && <circle cx="11" cy={kind === "leaf" ? 16 : 14} r="3" />}
            <text
              class="name"
              x={kind === "leaf" ? child.width / 2 : child.initial ? 20 : 11}
              y={kind === "leaf" ? 20.5 : 18}
            >
              {name}
            </text>
            <Inside box={child} state={inner} />
          </g>
        );
      })}
    </>
  );
}

function labelOf({ events, label }: Arrow): VNode[] {
  return events.map((event, line) => (
    <text class="event" x={label.x} y={label.y + 10 + 12 * line}>
      {event}
    </text>
  ));
}
