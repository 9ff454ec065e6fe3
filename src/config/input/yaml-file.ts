import { closeSync, openSync, readSync } from "node:fs";
import { stripComments } from "jsonc-parser";
import { type Document, isMap, isNode, isScalar, isSeq, LineCounter, parseAllDocuments, visit } from "yaml";
import { type InputError, type InputIssue, inputError } from "../../domain/input-error.ts";
import { decodeText } from "../../lib/text.ts";
import { Aliases, type AliasFault } from "./aliases.ts";

/** One document of a YAML or JSON file. */
export interface YamlDocument {
  readonly value: unknown;
  /** The file and line of what `path` leads to, or of its nearest parent that exists. */
  readonly originOf: (path: InputIssue["path"]) => string;
}

const MAX_BYTES = 16 * 2 ** 20;

/**
 * Reads standard input if `file` is `-`. `prepare` may change the text before it is parsed, but not its line breaks.
 * A number that JavaScript would change (`007`, `1.10`, twenty digits) stays text.
 */
export function readYamlFile(file: string, prepare = (text: string): string => text): YamlDocument[] {
  const name = file === "-" ? "standard input" : file;
  // The parser takes a lone carriage return for text, so one comment would hide the rest of such a file.
  const written = prepare(decodeText(readBytes(file, name)).replace(/\r\n?/g, "\n"));
  const text = /\.jsonc?$/i.test(file) ? stripComments(written) : written;
  const lineCounter = new LineCounter();
  const origin = (offset = 0): string => `${name}, line ${lineCounter.linePos(offset).line}`;
  const aliases = new Aliases(MAX_BYTES, (fault, offset) => invalid(...ALIAS_FAULTS[fault], origin(offset)));
  return parseAllDocuments(text, { lineCounter, merge: true, prettyErrors: false })
    .map((document): YamlDocument => {
      visit(document, {
        Scalar(_, node) {
          const [start, end] = node.range!;
          const mistake = invisibleMistake(text.slice(start, end));
          if (mistake) throw invalid(...mistake, origin(start));
          if (typeof node.value === "number" && String(node.value) !== node.source) node.value = node.source;
        },
      });
      aliases.writeOut(document);
      const [error] = [...document.errors, ...document.warnings];
      if (error && text.trimStart().startsWith("```")) throw invalid(...CODE_FENCE, origin(text.indexOf("```")));
      // The parser's own message may quote the line, and the line may hold a password.
      if (error) throw invalid(...(SYNTAX[error.code] ?? BAD_SYNTAX), origin(error.pos[0]));
      return { value: toValue(document, name), originOf: (path) => origin(offsetOf(document.contents, path)) };
    })
    .filter(({ value }) => value !== null);
}

type Explanation = readonly [message: string, fix: string];

const QUOTE = "Put the value in quotes.";
const SPECIAL_START: Explanation = ["a value begins with a character that is special in YAML", QUOTE];
const CODE_FENCE: Explanation = ["begins with a Markdown code fence", "Remove the lines that begin with ```."];
const BAD_SYNTAX: Explanation = [
  "this is not valid YAML or JSON",
  "Check the indentation, quotes, commas and brackets on this line and the one before.",
];
const SYNTAX: Readonly<Record<string, Explanation>> = {
  DUPLICATE_KEY: ["a key is given twice", "Keep one of the two."],
  TAB_AS_INDENT: ["a tab is used to indent", "Indent with spaces."],
  BAD_DQ_ESCAPE: ["a backslash in double quotes starts no known escape", "Double the backslash, or use single quotes."],
  BLOCK_AS_IMPLICIT_KEY: [
    'a value holds ": ", or the next line is indented too far',
    `${QUOTE} Or correct the indentation.`,
  ],
  MISSING_CHAR: ["a quote, comma, colon or bracket is missing", "Add it; a colon needs a space after it."],
  BAD_SCALAR_START: SPECIAL_START,
  TAG_RESOLVE_FAILED: SPECIAL_START,
};
const ALIAS_FAULTS: Readonly<Record<AliasFault, Explanation>> = {
  "no-anchor": SPECIAL_START,
  "too-deep": ["is nested too deeply", "Do not use an alias inside its own anchor."],
  "too-large": ["its aliases stand for more than 16MB", "Use fewer aliases inside anchors, or split the file."],
};

/** Refuses a key or value that is valid YAML but not what its author sees, such as a password that was misread. */
function invisibleMistake(scalar: string): Explanation | undefined {
  if (scalar.includes("\uFFFD") || scalar.includes("\0"))
    return ["is neither UTF-8 nor UTF-16 with a byte-order mark", "Save it as UTF-8."];
  if (/^(-|[\w.-]+:)?\u00A0/.test(scalar))
    return ["holds a no-break space, as text from a web page may", "Type a plain space there."];
  return undefined;
}

function readBytes(file: string, name: string): Buffer {
  let bytes: Buffer;
  try {
    bytes = readStart(file, MAX_BYTES + 1);
  } catch (error) {
    const cause = error instanceof Error ? error.message.replace(/^\w+: |, .*$/g, "") : "unknown cause";
    throw inputError("file.unreadable", `cannot be read: ${cause}`, "Check the path and its permissions.", name);
  }
  if (bytes.length > MAX_BYTES)
    throw invalid("is larger than 16MB", "Check that it is the right file, or split it.", name);
  return bytes;
}

/** A pipe does not tell its size, so the reading itself is bounded. */
function readStart(file: string, limit: number): Buffer {
  const descriptor = file === "-" ? 0 : openSync(file, "r");
  try {
    const bytes = Buffer.allocUnsafe(limit);
    let length = 0;
    for (let read = 1; read > 0 && length < limit; length += read)
      read = readSync(descriptor, bytes, length, limit - length, null);
    return bytes.subarray(0, length);
  } finally {
    if (file !== "-") closeSync(descriptor);
  }
}

function toValue(document: Document, name: string): unknown {
  try {
    return document.toJS();
  } catch {
    throw invalid("its merges cannot be expanded", "Give << a mapping, or a list of mappings.", name);
  }
}

function offsetOf(node: unknown, [step, ...rest]: InputIssue["path"]): number {
  const own = isNode(node) ? (node.range?.[0] ?? 0) : 0;
  if (isSeq(node) && typeof step === "number") return offsetOf(node.items[step], rest) || own;
  const pair = isMap(node) ? node.items.find(({ key }) => isScalar(key) && String(key.value) === step) : undefined;
  if (pair === undefined) return own;
  return (rest.length > 0 && offsetOf(pair.value, rest)) || offsetOf(pair.key, []);
}

function invalid(message: string, fix: string, origin: string): InputError {
  return inputError("file.invalid", message, fix, origin);
}
