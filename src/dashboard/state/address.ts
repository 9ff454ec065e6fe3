import { navigate, store, useDashboard } from "./store.ts";

export type Query = Readonly<Partial<Record<string, string>>>;

/** A page's filters and its place in a list. They live in the address, so that a reload, Back and a link keep them. */
export function useQuery(): Query {
  return parse(useDashboard().search);
}

/** Sets these parameters, and removes those without a value. With `replace`, Back does not return to the old ones. */
export function changeQuery(change: Query, { replace = false } = {}): void {
  const given = Object.entries({ ...parse(location.search), ...change });
  const search = new URLSearchParams(given.flatMap(([name, value]) => (value ? [[name, value]] : []))).toString();
  const address = location.pathname + (search && `?${search}`);
  if (replace) history.replaceState(null, "", address);
  navigate(address);
}

function parse(search: string): Query {
  return Object.fromEntries([...new URLSearchParams(search)].filter(([, value]) => value !== ""));
}

/** A link in a row of tabs leads back to the query with which its page was left. */
export function follow(link: HTMLAnchorElement): void {
  const remembered = link.closest("nav") && sessionStorage.getItem(`query ${link.pathname}`);
  navigate(link.pathname + (link.search || (remembered ?? "")));
}

store.subscribe(({ context: { path, search } }) => sessionStorage.setItem(`query ${path}`, search));
