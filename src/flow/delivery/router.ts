import type { Change } from "../../domain/change.ts";
import { fillAbsent, pickFields } from "../../domain/row.ts";
import { formatTableName } from "../../domain/table-name.ts";
import type { Shape, Target } from "../../domain/table.ts";
import { asText } from "../frames/reader.ts";
import type { Planner } from "../tables/planner.ts";
import { blame, placeOf } from "../tables/table-fault.ts";
import { BinaryRows } from "./binary-rows.ts";
import { asHistory, needsEarlierRow, withSoftDeletes } from "./modes.ts";
import type { Route, RoutedChange, WritePath } from "./write-path.ts";

/** Decides which table each change goes to, and rewrites it for that table's mode. */
export class Router {
  readonly binaryRows = new BinaryRows();
  readonly #targets = new WeakMap<Shape, Target>();
  #routes = new WeakMap<Shape, Route>();
  #resets = 0;

  constructor(
    private readonly planner: Planner,
    private readonly path: WritePath,
  ) {}

  target(shape: Shape): Target {
    let target = this.#targets.get(shape);
    if (!target) this.#targets.set(shape, (target = this.planner.target(shape)));
    return target;
  }

  /** Call it when a table has changed, since the destination's rules for writing may have too. */
  reset(): void {
    this.#routes = new WeakMap();
    this.#resets++;
  }

  /** While this stays the same, so does the route of each shape. */
  get resets(): number {
    return this.#resets;
  }

  /** Whether the shape's changes can be routed without asking the destination. */
  knows(shape: Shape): boolean {
    return this.#routes.has(shape);
  }

  /** Asks about all the new tables at once, which a destination can answer with one query. */
  async learn(changes: readonly Change<Shape>[]): Promise<void> {
    const shapes = [...new Set(changes.map(({ table }) => table))].filter((shape) => !this.knows(shape));
    await Promise.all(shapes.map((shape) => this.#addRoute(shape)));
  }

  /** Passes the changes to `write`, all at once unless one needs to see what the earlier ones wrote. */
  async route(changes: readonly Change<Shape>[], write: (routed: RoutedChange[]) => Promise<void>): Promise<void> {
    let routed: RoutedChange[] = [];
    for (let index = 0; index < changes.length; index++) {
      let change = changes[index]!;
      while (!this.knows(change.table)) await this.learn(changes.slice(index));
      const route = this.#routes.get(change.table)!;
      if (needsEarlierRow(change, route.target)) {
        await write(routed);
        routed = [];
        change = await this.#completed(change, route.target).catch(blame(placeOf(change.table)));
      }
      addRouted(routed, this.#inFormFor(route, change), route);
    }
    await write(routed);
  }

  /** Null if a table is not known, or a change needs to see what the earlier ones wrote. */
  routeAtOnce(changes: readonly Change<Shape>[]): RoutedChange[] | null {
    const routed: RoutedChange[] = [];
    for (const change of changes) {
      const route = this.#routes.get(change.table);
      if (!route || (change.partial && needsEarlierRow(change, route.target))) return null;
      addRouted(routed, this.#inFormFor(route, change), route);
    }
    return routed;
  }

  #inFormFor({ takesBinary }: Route, change: Change<Shape>): Change<Shape> {
    if (!change.binary) return change;
    this.binaryRows.note(change.table.id, takesBinary === true);
    return takesBinary ? change : asText(change, change.table);
  }

  async #addRoute(shape: Shape): Promise<void> {
    const target = this.target(shape);
    const rules = await this.path.rulesFor(target).catch(blame(placeOf(shape)));
    this.#routes.set(shape, { ...rules, target, table: formatTableName(shape) });
  }

  /** Takes the values that the change lacks from the destination's row. */
  async #completed(change: Change<Shape>, target: Target): Promise<Change<Shape>> {
    const { key } = change.table;
    const earlier = await this.path.latestRow(target, key, pickFields(change.before ?? change.after!, key));
    return earlier ? { ...change, after: fillAbsent(change.after!, earlier), partial: false } : change;
  }
}

function addRouted(routed: RoutedChange[], change: Change<Shape>, route: Route): void {
  const { mode } = route.target;
  if (mode === "mirror") {
    // Changed in place: nobody else has it, and a copy of each change would double a batch's garbage.
    const same = change as { table: Shape | Route };
    same.table = route;
    routed.push(same as RoutedChange);
    return;
  }
  for (const each of mode === "append" ? asHistory(change, route) : withSoftDeletes(change, route)) routed.push(each);
}
