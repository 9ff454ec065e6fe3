export function literal(text: string): string {
  return `'${text.replace(/['\\]/g, "\\$&")}'`;
}

export function identifier(name: string): string {
  return `\`${name.replace(/[`\\]/g, "\\$&")}\``;
}

/** The right side of IN. It may be empty. */
export function listOf(texts: readonly string[]): string {
  return `[${texts.map(literal).join()}]`;
}

/** A string literal has the escapes of a tab-separated field already. */
export function fieldLiteral(field: string): string {
  return `'${field.replace(/\\.|'/g, (found) => (found === "'" ? "\\'" : found))}'`;
}
