import type { Route, RoutedChange } from "./write-path.ts";

/**
 * Splits changes into groups of one table each, so that a write which fails shows whose fault it is. The tables whose
 * foreign keys are enforced keep the source's order among each other, and those truncated together stay together.
 */
export function byTable(changes: readonly RoutedChange[]): RoutedChange[][] {
  const ordered: RoutedChange[][] = [];
  const unordered = new Map<Route, RoutedChange[]>();
  for (const change of changes) {
    const { table: route, operation } = change;
    const last = ordered.at(-1)?.at(-1);
    const joins = last?.table === route || (last?.operation === "truncate" && operation === "truncate");
    const group = route.keepsOrder ? joins && ordered.at(-1) : unordered.get(route);
    if (group) group.push(change);
    else if (route.keepsOrder) ordered.push([change]);
    else unordered.set(route, [change]);
  }
  return [...unordered.values(), ...ordered];
}
