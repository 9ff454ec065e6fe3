import type { ChangePage, KeptChange } from "../../domain/replay.ts";
import { client } from "../state/api.ts";
import type { Range } from "./change-range.ts";

const PAGE = 100;

/** Where in the range a page lies. With none of these it is the newest, and follows new changes. */
export interface Place {
  readonly before?: string;
  readonly through?: string;
  readonly after?: string;
  readonly oldest?: string;
}

/** One page of changes, newest first. */
export interface ChangeList {
  readonly items: readonly KeptChange[];
  readonly hasNewer: boolean;
  readonly hasOlder: boolean;
  /** The start of the range is no longer kept. */
  readonly gap: boolean;
}

export function isNewest({ before, through, after, oldest }: Place): boolean {
  return !(before ?? through ?? after ?? oldest);
}

/** The function gives the page as it is now. From its second call on, it asks only for the changes that are new. */
export function listReader(
  id: string,
  { table, since, until }: Range,
  { before, through, after, oldest }: Place,
): (signal: AbortSignal) => Promise<ChangeList> {
  const query = { table, since, until, before, through, limit: PAGE };
  if (after ?? oldest)
    return async (signal) => {
      const { items, more, gap } = await client.changePage(id, { ...query, after, signal });
      return { items: items.toReversed(), hasNewer: more, hasOlder: after !== undefined, gap };
    };

  let known: (ChangeList & Pick<ChangePage, "newest">) | undefined;
  return async (signal) => {
    const read = (from?: string) => client.changePage(id, { ...query, order: "newest", after: from, signal });
    let page = await read(known?.newest ?? undefined);
    // Shown changes may be gone, as after an edit that hides a column, and must then not stay on the page.
    const oldestShown = known?.items.at(-1)?.position;
    if (oldestShown && (page.oldest === null || oldestShown < page.oldest)) [known, page] = [undefined, await read()];

    const items = [...page.items, ...(page.more ? [] : (known?.items ?? []))];
    known = {
      ...page,
      items: items.slice(0, PAGE),
      hasNewer: before !== undefined || (through !== undefined && through < (page.newest ?? "")),
      hasOlder: page.more || items.length > PAGE || (known?.hasOlder ?? false),
      gap: page.gap || (known?.gap ?? false),
    };
    return known;
  };
}
