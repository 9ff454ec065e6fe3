import { InputError, type InputIssue } from "../../domain/input-error.ts";

const REFERENCE = /\$(\$?)\{([A-Za-z_]\w*)(?::-([^}\n]*))?\}/g;
// A placeholder is a number between two noncharacters, which Unicode reserves for a program's internal use.
const PLACEHOLDER = /\uFDD0(\d+)\uFDD1/g;
const MAX_DEPTH = 32;

/**
 * Expands `${NAME}` and `${NAME:-default}`; `$${NAME}` becomes the text `${NAME}`. `protect` replaces each reference
 * with a placeholder before parsing, and `expand` fills in the values afterwards. So a value is never read as YAML, and
 * a reference in a comment needs no variable.
 */
export class Variables {
  readonly #references: { readonly name: string; readonly value: string | undefined }[] = [];

  constructor(private readonly env: Readonly<Record<string, string | undefined>>) {}

  protect(text: string): string {
    return text.replace(REFERENCE, (whole, escaped: string, name: string, fallback: string | undefined) => {
      const value = escaped ? whole.slice(1) : this.env[name] || (fallback ?? this.env[name]);
      return `\uFDD0${this.#references.push({ name, value }) - 1}\uFDD1`;
    });
  }

  /** Takes what was parsed from protected text. Throws an InputError that names each missing variable. */
  expand(parsed: unknown): unknown {
    const issues: InputIssue[] = [];
    const fill = (text: string, path: InputIssue["path"]): string =>
      text.replace(PLACEHOLDER, (placeholder, index: string) => {
        const { name, value } = this.#references[Number(index)] ?? { value: placeholder };
        if (value === undefined)
          issues.push({ path, message: `the variable ${name} is not set`, fix: `Export ${name}, and run this again.` });
        return value ?? "";
      });
    const walk = (node: unknown, path: InputIssue["path"]): unknown => {
      if (typeof node === "string") return fill(node, path);
      // No valid input is this deep.
      if (path.length > MAX_DEPTH)
        throw new InputError("file.invalid", [
          { path: path.slice(0, 4), message: "is nested too deeply", fix: "Flatten it." },
        ]);
      if (Array.isArray(node)) return node.map((item, index) => walk(item, [...path, index]));
      if (typeof node !== "object" || node === null) return node;
      return Object.fromEntries(
        Object.entries(node).map(([key, item]) => [fill(key, path), walk(item, [...path, key])]),
      );
    };
    const expanded = walk(parsed, []);
    if (issues.length > 0) throw new InputError("file.variable-missing", issues);
    return expanded;
  }
}
