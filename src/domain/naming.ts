export const NAMINGS = ["keep", "lower", "snake"] as const;

/** How the destination spells the source's names. */
export type Naming = (typeof NAMINGS)[number];

// A word starts at a capital that follows a small letter or a digit, and at the last capital of an acronym that a word
// follows, as in HTTPServer. The `s` of a plural, as in UserIDs, is no such word.
const WORD_START = /(?<=[\p{Ll}\p{Nd}])(?=\p{Lu})|(?<=\p{Lu})(?=\p{Lu}(?!s(?!\p{Ll}))\p{Ll})/gu;
const SEPARATORS = /[\s-]+/gu;

/** Destinations hold tables under these names, so the rules must never change. */
export function spell(name: string, naming: Naming = "keep"): string {
  if (naming === "keep") return name;
  return (naming === "snake" ? name.replace(WORD_START, "_").replace(SEPARATORS, "_") : name).toLowerCase();
}
