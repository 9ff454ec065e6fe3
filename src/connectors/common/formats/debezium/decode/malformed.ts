import { type Json, JsonError, parseJson } from "../../../../../values/json.ts";

/** The readers of arrays are recursive, and Postgres's text cannot hold half of a surrogate pair. */
const JSON_LIMITS = { maxDepth: 200, loneSurrogates: false };

/** A record that cannot be read. The message ends a sentence that says why. It may name a column, but no value. */
export class Malformed extends Error {
  constructor(
    reason: string,
    readonly fix = "Correct what writes the topic, or leave the topic out of source.topics. Then discard the dead letter.",
  ) {
    super(reason);
  }
}

/**
 * A record in a format that the pipeline's settings do not read. It may be a stray one, but if nothing else can be read
 * either, the settings are wrong.
 */
export class Misread extends Malformed {}

/** A record whose schema the registry lacks. */
export class UnknownSchema extends Misread {}

/** Parses JSON from a record. Throws Malformed. */
export function parseRecordJson(text: string): Json {
  try {
    return parseJson(text, JSON_LIMITS);
  } catch (error) {
    throw error instanceof JsonError ? new Malformed(error.message) : error;
  }
}
