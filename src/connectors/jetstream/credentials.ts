import { readFile } from "node:fs/promises";
import { inputError } from "../../domain/input-error.ts";
import type { DestinationDefinition } from "../../domain/pipeline.ts";
import { decodeText } from "../../lib/text.ts";
import { REDACTED } from "../../lib/url.ts";

/** A .creds file has both. An nkey's file has only the seed, and a bearer token is a JWT alone. */
export interface Credentials {
  readonly jwt: string | undefined;
  readonly seed: string | undefined;
}

export const CREDENTIALS_FORM = "Give a user's .creds file, or a file with its nkey seed, which begins with SU.";

/** Finds each part by its own form, so the lines around it and their endings do not matter. Null if there is neither. */
export function parseCredentials(text: string): Credentials | null {
  const jwt = /\beyJ[\w-]+\.[\w-]+\.[\w-]+/.exec(text)?.[0];
  const seed = /(?<![\w.-])SU[A-Z2-7]{56}(?![\w.-])/.exec(text)?.[0];
  return jwt || seed ? { jwt, seed } : null;
}

/**
 * Takes the credentials themselves, or the path of a file with them. Never pass it what a caller of the API wrote. `fail`
 * is not told the path, which may be damaged credentials.
 */
export async function loadCredentials(textOrPath: string, fail: (what: string) => Error): Promise<string> {
  if (parseCredentials(textOrPath)) return textOrPath;
  const bytes = await readFile(textOrPath.trim()).catch(({ code }: NodeJS.ErrnoException) => {
    throw fail(`names a file that cannot be read (${code})`);
  });
  const { jwt, seed } = parseCredentials(decodeText(bytes)) ?? {};
  if (!jwt && !seed) throw fail("names a file that holds no NATS credentials");
  return [jwt, seed].filter(Boolean).join("\n");
}

/** Puts the credentials in place of their file's path. */
export async function withOwnCredentials(destination: DestinationDefinition): Promise<DestinationDefinition> {
  const { credentials } = destination;
  if (credentials === undefined || credentials === REDACTED) return destination;
  const fail = (what: string) => inputError("pipeline.invalid", `destination.credentials ${what}`, CREDENTIALS_FORM);
  return { ...destination, credentials: await loadCredentials(credentials, fail) };
}
