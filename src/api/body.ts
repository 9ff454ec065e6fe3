import type { MiddlewareHandler } from "hono";
import { inputError } from "../domain/input-error.ts";
import { refuse, type Refusal } from "../runtime/refusal.ts";

const MOST_BYTES = 2 ** 20;
const MOST_DEPTH = 32;

/** Refuses by the declared length, before a byte is read. A body without one is measured by `readJson`. */
export const limitBody: MiddlewareHandler = async (context, next) => {
  if (Number(context.req.header("Content-Length")) > MOST_BYTES) throw tooLarge();
  await next();
};

/** An empty body reads as `{}`. No error quotes the body, which may hold passwords. */
export async function readJson(request: Request): Promise<unknown> {
  const text = await readText(request);
  if (text.trim() === "") return {};
  if (isTooDeep(text))
    throw inputError("http.bad-json", `the JSON body nests deeper than ${MOST_DEPTH} levels`, "Send a flatter body.");
  try {
    return JSON.parse(text);
  } catch (error) {
    const position = / at position (\d+)( \(line \d+ column \d+\))?$/.exec(String(error))?.[1];
    const where = position === undefined ? "" : ` at character ${Number(position) + 1}`;
    throw inputError("http.bad-json", `the body is not valid JSON${where}`, "Send one JSON object.");
  }
}

async function readText({ body }: Request): Promise<string> {
  const decoder = new TextDecoder("utf-8", { fatal: true });
  let text = "";
  let size = 0;
  try {
    // Cancelling would close the connection before the refusal is sent.
    for await (const chunk of (body as ReadableStream<Uint8Array> | null)?.values({ preventCancel: true }) ?? []) {
      size += chunk.length;
      if (size > MOST_BYTES) break;
      text += decoder.decode(chunk, { stream: true });
    }
    if (size <= MOST_BYTES) return text + decoder.decode();
  } catch {
    throw inputError("http.bad-json", "the body is not complete UTF-8 text", "Send JSON in UTF-8.");
  }
  throw tooLarge();
}

function tooLarge(): Refusal {
  const fix = "Send less: patterns such as public.* can stand for long lists of tables.";
  return refuse("too-large", "http.body-too-large", "the body is larger than 1 MB.", fix);
}

function isTooDeep(text: string): boolean {
  let depth = 0;
  let quoted = false;
  for (let at = 0; at < text.length && depth <= MOST_DEPTH; at++) {
    const character = text[at]!;
    if (character === '"') quoted = !quoted;
    else if (quoted) at += character === "\\" ? 1 : 0;
    else if ("[{".includes(character)) depth++;
    else if ("]}".includes(character)) depth--;
  }
  return depth > MOST_DEPTH;
}
