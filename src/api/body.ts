import { bodyLimit } from "hono/body-limit";
import { inputError } from "../domain/input-error.ts";
import { problemResponse } from "./problem.ts";

const MOST_BYTES = 2 ** 20;
const MOST_DEPTH = 32;

export const limitBody = bodyLimit({
  maxSize: MOST_BYTES,
  onError: () =>
    problemResponse(413, {
      code: "http.body-too-large",
      message: "the body is larger than 1 MB.",
      fix: "Send less: patterns such as public.* can stand for long lists of tables.",
    }),
});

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

async function readText(request: Request): Promise<string> {
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(await request.arrayBuffer());
  } catch {
    throw inputError("http.bad-json", "the body is not complete UTF-8 text", "Send JSON in UTF-8.");
  }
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
