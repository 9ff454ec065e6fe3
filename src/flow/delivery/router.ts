import type { Change } from "../../domain/change.ts";
import { fillAbsent, pickFields } from "../../domain/row.ts";
import { formatTableName } from "../../domain/table-name.ts";
import type { Shape, Target } from "../../domain/table.ts";
import type { Planner } from "../tables/planner.ts";
import { blame, placeOf } from "../tables/table-fault.ts";
import { asHistory, needsEarlierRow, withSoftDeletes } from "./modes.ts";
import type { Route, RoutedChange, WritePath } from "./write-path.ts";

/** Decides which table each change goes to, and rewrites it for that table's mode. */
export class Router {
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

  /** Passes the changes to `write`, all at once unless one needs to see what the earlier ones wrote. */
  async route(changes: readonly Change<Shape>[], write: (routed: RoutedChange[]) => Promise<void>): Promise<void> {
    let routed: RoutedChange[] = [];
    for (let index = 0; index < changes.length; index++) {
      const change = changes[index]!;
      const route = this.#routes.get(change.table) ?? (await this.#addRoutes(changes.slice(index)));
      const { mode } = route.target;
      if (mode === "mirror") {
        // Changed in place: nobody else has it, and a copy of each change would double a batch's garbage.
        routed.push(Object.assign(change as Omit<Change<Shape>, "table">, { table: route }));
        continue;
      }
      let whole = change;
      if (needsEarlierRow(change, route.target)) {
        await write(routed);
        routed = [];
        whole = await this.#completed(change, route.target).catch(blame(placeOf(change.table)));
      }
      for (const each of mode === "append" ? asHistory(whole, route) : withSoftDeletes(whole, route)) routed.push(each);
    }
    await write(routed);
  }

  /** Null if a change may need to see what the earlier ones wrote. */
  async routeAtOnce(changes: readonly Change<Shape>[]): Promise<RoutedChange[] | null> {
    if (changes.some((change) => change.partial && needsEarlierRow(change, this.target(change.table)))) return null;
    let all: RoutedChange[] = [];
    await this.route(changes, async (routed) => void (all = routed));
    return all;
  }

  /** Asks about all the new tables at once, which a destination can answer with one query. Gives the first one's route. */
  async #addRoutes(changes: readonly Change<Shape>[]): Promise<Route> {
    const shapes = [...new Set(changes.map(({ table }) => table))].filter((shape) => !this.knows(shape));
    return (await Promise.all(shapes.map((shape) => this.#addRoute(shape))))[0]!;
  }

  async #addRoute(shape: Shape): Promise<Route> {
    const target = this.target(shape);
    const rules = await this.path.rulesFor(target).catch(blame(placeOf(shape)));
    const route = { ...rules, target, table: formatTableName(shape) };
    this.#routes.set(shape, route);
    return route;
  }

  /** Takes the values that the change lacks from the destination's row. */
  async #completed(change: Change<Shape>, target: Target): Promise<Change<Shape>> {
    const { key } = change.table;
    const earlier = await this.path.latestRow(target, key, pickFields(change.before ?? change.after!, key));
    return earlier ? { ...change, after: fillAbsent(change.after!, earlier), partial: false } : change;
  }
}
