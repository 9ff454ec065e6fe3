import { existsSync } from "node:fs";
import type { Client } from "../client/client.ts";
import { inputError } from "../domain/input-error.ts";
import { localUrl } from "../lib/web-url.ts";
import { commandClient } from "./client.ts";
import { generatedTokens } from "./generated-token.ts";
import type { ClientOptions } from "./options.ts";

/** Without a URL, takes the server's address from the settings that `syncflow serve` would read in this folder. */
export async function connect({ url, token, config }: ClientOptions): Promise<Client> {
  const client = (address: string, given: string | undefined): Client =>
    commandClient(address, given, () => generatedTokens(address, config));
  if (url) {
    // The address that a service prints may carry its generated token.
    const [address = "", carried] = url.split("#token=");
    return client(checkedUrl(address), checkedToken(token || carried));
  }
  const { SYNCFLOW_HTTP_HOST, SYNCFLOW_HTTP_PORT } = process.env;
  if (!(config || SYNCFLOW_HTTP_HOST || SYNCFLOW_HTTP_PORT || ["syncflow.yaml", "syncflow.yml"].some(existsSync)))
    return client("http://127.0.0.1:8080", checkedToken(token));

  const { loadSettings } = await import("../config/settings/load.ts");
  const { http } = loadSettings({ file: config, env: { ...process.env, SYNCFLOW_HTTP_TOKEN: token } });
  if (http.port === 0) throw wrongUrl("http.port is 0, so the settings do not say where SyncFlow listens");
  return client(localUrl(http.host, http.port), http.token);
}

function checkedUrl(text: string): string {
  const url = text.includes("://") ? text : `http://${text}`;
  if (!/^https?:\/\/[^@?#]+$/i.test(url) || !URL.canParse(url))
    throw wrongUrl("the API's address must be an http:// or https:// URL without credentials or a query");
  return url;
}

function checkedToken(text: string | undefined): string | undefined {
  const token = text?.trim();
  if (token && !/^[!-~]+$/.test(token))
    throw inputError(
      "usage.token",
      "the token must be ASCII without spaces",
      "Give the server's http.token with --token or SYNCFLOW_HTTP_TOKEN.",
    );
  return token;
}

function wrongUrl(message: string): Error {
  return inputError("usage.url", message, "Give it with --url or SYNCFLOW_URL, as in http://127.0.0.1:8080.");
}
