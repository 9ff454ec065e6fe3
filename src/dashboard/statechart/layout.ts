// This runs during the build, so that the browser receives only positions and needs no layout engine.
import ELK, { type ElkNode, type ElkPoint } from "elkjs/lib/elk.bundled.js";
import { toDirectedGraph, type DirectedGraphNode } from "xstate/graph";
import { pipelineMachine } from "../../../actors/pipeline.ts";

export interface Arrow {
  readonly events: readonly string[];
  readonly points: readonly ElkPoint[];
  readonly label: ElkPoint;
}

/** A state, placed within its parent. */
export interface Box extends ElkPoint {
  readonly path: readonly string[];
  readonly width: number;
  readonly height: number;
  readonly initial: boolean;
  readonly parallel: boolean;
  /** Events after which the machine is still in this state. They get no arrows, which would clutter the chart. */
  readonly loops: readonly string[];
  readonly children: readonly Box[];
  readonly arrows: readonly Arrow[];
}

// Sizes in pixels.
const NAME_CHARACTER_WIDTH = 7.9;
const EVENT_CHARACTER_WIDTH = 6.1;
const EVENT_LINE_HEIGHT = 12;
const TITLE_HEIGHT = 26;
const MARGIN = 10;

export function layOutChart(): Promise<Box> {
  return layOut(toDirectedGraph(pipelineMachine));
}

/** Lays out a state's children first, because their sizes decide its own. */
async function layOut(node: DirectedGraphNode): Promise<Box> {
  const { path, key, type, parent } = node.stateNode;
  const loops = node.edges.filter(({ target }) => path.every((step, depth) => target.path[depth] === step));
  const box: Box = {
    path,
    x: 0,
    y: 0,
    width: Math.ceil(key.length * NAME_CHARACTER_WIDTH) + 40,
    height: 32,
    initial: parent?.type === "compound" && parent.initial.target[0] === node.stateNode,
    parallel: type === "parallel",
    loops: [...new Set(loops.map(({ label }) => label.text))],
    children: await Promise.all(node.children.map(layOut)),
    arrows: [],
  };
  if (box.children.length === 0) return box;
  return linksAmong(node.children).length === 0 ? layOutInRows(box) : layOutWithArrows(box, node.children);
}

/** States without arrows between them, such as parallel regions, keep their order in rows a little wider than the widest. */
function layOutInRows(box: Box): Box {
  const widest = Math.max(...box.children.map(({ width }) => width));
  const rows: Box[][] = [];
  const widthOf = (row: readonly Box[]): number => row.reduce((sum, { width }) => sum + width + MARGIN, MARGIN);
  for (const region of box.children) {
    const row = rows.at(-1);
    if (row && widthOf([...row, region]) <= 1.25 * widest) row.push(region);
    else rows.push([region]);
  }
  const width = Math.max(...rows.map(widthOf));
  const children: Box[] = [];
  let y = TITLE_HEIGHT;
  for (const row of rows) {
    const height = Math.max(...row.map((region) => region.height));
    const slack = (width - widthOf(row)) / row.length;
    for (const [index, region] of row.entries())
      children.push({
        ...region,
        x: widthOf(row.slice(0, index)) + index * slack,
        y,
        width: region.width + slack,
        height,
      });
    y += height + MARGIN;
  }
  return { ...box, width, height: y, children };
}

async function layOutWithArrows(box: Box, nodes: readonly DirectedGraphNode[]): Promise<Box> {
  const root = box.path.length === 0;
  const links = linksAmong(nodes);
  const laidOut: ElkNode = await new ELK().layout<ElkNode>({
    id: "level",
    layoutOptions: {
      "elk.algorithm": "layered",
      "elk.direction": root ? "DOWN" : "RIGHT",
      "elk.padding": `[top=${root ? MARGIN : TITLE_HEIGHT + 2},left=${MARGIN},bottom=${MARGIN},right=${MARGIN}]`,
      "elk.layered.cycleBreaking.strategy": "MODEL_ORDER",
      "elk.layered.nodePlacement.strategy": "NETWORK_SIMPLEX",
      "elk.layered.spacing.nodeNodeBetweenLayers": "12",
      "elk.layered.spacing.edgeNodeBetweenLayers": "10",
      "elk.layered.spacing.edgeEdgeBetweenLayers": "6",
      "elk.spacing.edgeEdge": "8",
      "elk.spacing.nodeNode": "14",
    },
    children: box.children.map(({ width, height }, index) => ({ id: nodes[index]!.id, width, height })),
    edges: links.map(({ from, to, events }, index) => ({
      id: `link${index}`,
      sources: [from],
      targets: [to],
      labels: [
        {
          text: events.join(),
          width: Math.ceil(Math.max(...events.map((event) => event.length)) * EVENT_CHARACTER_WIDTH) + 4,
          height: events.length * EVENT_LINE_HEIGHT,
          layoutOptions: { "elk.edgeLabels.inline": "true" },
        },
      ],
    })),
  });
  const children = box.children.map((child, index) => ({ ...child, ...point(laidOut.children![index]!) }));
  const arrows = links.map(({ events }, index): Arrow => {
    const { sections, labels } = laidOut.edges![index]!;
    const { startPoint, bendPoints = [], endPoint } = sections![0]!;
    const { x = 0, y = 0, width = 0 } = labels![0]!;
    return { events, points: [startPoint, ...bendPoints, endPoint].map(point), label: point({ x: x + width / 2, y }) };
  });
  return { ...box, width: Math.ceil(laidOut.width!), height: Math.ceil(laidOut.height!), children, arrows };
}

/** Returns one link for each pair of sibling states, with all the events that lead from the first to the second. */
function linksAmong(nodes: readonly DirectedGraphNode[]): { from: string; to: string; events: string[] }[] {
  return nodes.flatMap(({ id, edges }) => {
    const events = new Map<string, Set<string>>();
    for (const { target, label } of edges) {
      const sibling = nodes.find((node) => `${target.id}.`.startsWith(`${node.id}.`));
      if (!sibling) throw new Error(`${label.text} leads out of the parent of ${id}, which the layout cannot draw`);
      if (sibling.id !== id) events.set(sibling.id, (events.get(sibling.id) ?? new Set<string>()).add(label.text));
    }
    return [...events].map(([to, names]) => ({ from: id, to, events: [...names] }));
  });
}

function point({ x = 0, y = 0 }: Partial<ElkPoint>): ElkPoint {
  return { x: Math.round(x), y: Math.round(y) };
}
