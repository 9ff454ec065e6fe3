import { Failure } from "./failure.ts";

/** What fills the braces of a path. */
export type PathValues = Readonly<Record<string, string | number>>;

/** A parameter that is undefined or null is left out. */
export type Query = Readonly<Record<string, string | number | boolean | null | undefined>>;

/** Also takes the address that a service prints, which may carry its generated token. */
export function parseAddress(given: string, givenToken?: string): { url: string; token: string | undefined } {
  const [url = "", carried] = String(given).split("#token=");
  if (!/^https?:\/\/[^@?#]+$/i.test(url) || !URL.canParse(url))
    throw badArgument(
      "url must be an http:// or https:// URL without credentials or a query.",
      "Give the service's address, as in http://127.0.0.1:8080.",
    );
  const token = (givenToken || carried)?.trim();
  if (token && !/^[!-~]+$/.test(token))
    throw badArgument("token must be ASCII without spaces.", "Give the value of the service's http.token.");
  return { url: url.replace(/\/+$/, ""), token };
}

export function fillPath(path: string, values: PathValues = {}, query: Query = {}): string {
  const filled = path.replace(/\{(\w+)\}/g, (_, name: string) => {
    const text = String(values[name] ?? "");
    // No encoding keeps these in a path, and the rest of it would name another route, such as the pipeline's delete.
    if (/^\.{0,2}$/.test(text)) throw badArgument(`the ${name} cannot be "${text}".`, "Give one that the API lists.");
    return encodeURIComponent(text);
  });
  const parameters = new URLSearchParams();
  for (const [name, value] of Object.entries(query))
    if (value !== undefined && value !== null) parameters.set(name, String(value));
  const search = parameters.toString();
  return search ? `${filled}?${search}` : filled;
}

function badArgument(message: string, fix: string): Failure {
  return new Failure({ code: "api.bad-argument", message, fix });
}
