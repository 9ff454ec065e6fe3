import type { Shape } from "../../../domain/table.ts";

/** What a sender knows of each place that a table's records go to. `route` is that of a `ChangeRecord`. */
export class Routes<Place> {
  readonly #places = new WeakMap<Shape, Map<string | undefined, Place>>();

  get(table: Shape, route?: string): Place | undefined {
    return this.#places.get(table)?.get(route);
  }

  set(table: Shape, route: string | undefined, place: Place): Place {
    this.#places.set(table, (this.#places.get(table) ?? new Map<string | undefined, Place>()).set(route, place));
    return place;
  }
}
