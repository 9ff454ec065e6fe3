import { navigate, useDashboard } from "./store.ts";

/** A page's filters and its place in a list. They live in the address, so that a reload, Back and a link keep them. */
export function useQuery(): URLSearchParams {
  return new URLSearchParams(useDashboard().search);
}

/** Goes to the present page with this query. An empty value is left out. */
export function setQuery(query: Readonly<Record<string, string | number | undefined>>): void {
  const given = Object.entries(query).flatMap(([name, value]) => (value ? [[name, String(value)]] : []));
  const search = new URLSearchParams(given).toString();
  navigate(location.pathname + (search && `?${search}`));
}

/** A link in a row of tabs leads back to the query with which its page was left. */
export function follow(link: HTMLAnchorElement): void {
  sessionStorage.setItem(`query ${location.pathname}`, location.search);
  const remembered = link.closest("nav") && sessionStorage.getItem(`query ${link.pathname}`);
  navigate(link.pathname + (link.search || (remembered ?? "")));
}
