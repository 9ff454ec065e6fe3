import { type Client, clientOver } from "../client/client.ts";
import { Connection } from "../client/connection.ts";

// The usual fixes for these codes are meant for someone who writes requests or programs.
const FIXES = {
  "http.unauthorized": "Set SYNCFLOW_HTTP_TOKEN to the server's http.token.",
  "http.not-found": "Give the service's address without a page's path, as in --url http://127.0.0.1:8080.",
  "api.unreachable": "Start it with syncflow serve, or give its address with --url or SYNCFLOW_URL.",
  "api.not-syncflow": "Check the address in --url or SYNCFLOW_URL, and any proxy in between.",
};

/** `findTokens` gives tokens to try, if none is given and the service asks for one. */
export function commandClient(
  url: string,
  given: string | undefined,
  findTokens: () => Promise<readonly string[]> = async () => [],
): Client {
  let token = given;
  let untried: Promise<string[]> | undefined;
  const connection = new Connection(
    { url },
    {
      fixes: FIXES,
      token: () => token,
      async onUnauthorized({ code }, refused) {
        if (given || code !== "http.unauthorized") return false;
        const others = await (untried ??= findTokens().then((found) => [...new Set(found)]));
        // Another call may have moved on to the next token already.
        if (token === refused) token = others.shift() ?? token;
        return token !== refused;
      },
    },
  );
  return clientOver(connection);
}
