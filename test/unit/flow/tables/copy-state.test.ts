import fc from "fast-check";
import { describe, expect, test } from "vitest";
import {
  fromStoredCopy,
  holdsAllRows,
  isAwaitingCopy,
  nextCopyState,
  toStoredCopy,
} from "../../../../src/flow/tables/copy-state.ts";

const [THEN, NOW] = [100, 200];

const streaming = { name: "streaming" };
const awaitingFirst = { name: "awaitingFirstCopy", overlaps: false, round: THEN };
const awaitingFirstOverRows = { ...awaitingFirst, overlaps: true };
const awaitingRecopy = { name: "awaitingRecopy", holdsAllRows: false, round: THEN };
const awaitingFollowingCopy = { ...awaitingRecopy, holdsAllRows: true };
const firstCopy = {
  name: "copying",
  cursor: "a",
  isRecopy: false,
  overlaps: false,
  holdsAllRows: false,
  thenRecopy: false,
  round: THEN,
};
const overlappingCopy = { ...firstCopy, overlaps: true };
const recopy = { ...overlappingCopy, isRecopy: true };
const followingCopy = { ...recopy, holdsAllRows: true };
const copyToRepeat = { ...overlappingCopy, thenRecopy: true };
const copyWithGaps = { ...copyToRepeat, missesRows: true };

const COPYING = { firstCopy, overlappingCopy, recopy, followingCopy, copyToRepeat, copyWithGaps };
const STATES = { streaming, awaitingFirst, awaitingFirstOverRows, awaitingRecopy, awaitingFollowingCopy, ...COPYING };
const newRecopy = { ...awaitingRecopy, round: NOW };

const eachOf = (states, next) => Object.fromEntries(Object.entries(states).map(([name, state]) => [name, next(state)]));
const startingOver = { awaitingFollowingCopy: newRecopy, ...eachOf(COPYING, () => newRecopy) };

/** Each has a rule, an event, and what becomes of the states that it changes. */
const RULES = [
  ["a change makes a copy that is under way overlap", { type: "changed" }, { firstCopy: overlappingCopy }],
  [
    "a recopy starts a new round, unless a copy that will do has yet to begin",
    { type: "recopyNeeded", now: NOW },
    { streaming: newRecopy, ...startingOver },
  ],
  [
    "a recopy that can wait lets the present copy end first",
    { type: "recopyNeededAfterwards", now: NOW },
    {
      streaming: newRecopy,
      ...eachOf({ firstCopy, overlappingCopy, recopy, followingCopy }, (state) => ({ ...state, thenRecopy: true })),
    },
  ],
  [
    "a copy that may miss rows goes on with upserts, and another follows it",
    { type: "rowsMissed", now: NOW },
    {
      streaming: newRecopy,
      awaitingFollowingCopy: newRecopy,
      ...eachOf({ firstCopy, overlappingCopy, copyToRepeat }, () => copyWithGaps),
      ...eachOf({ recopy, followingCopy }, () => ({ ...copyWithGaps, isRecopy: true })),
    },
  ],
  [
    "a new part is copied alone, or at the end of a copy that is under way",
    { type: "partNeeded", cursor: "b", now: NOW },
    {
      streaming: { ...recopy, cursor: "b", round: NOW },
      awaitingFollowingCopy: newRecopy,
      ...eachOf(COPYING, (state) => ({ ...state, cursor: "b", overlaps: true, holdsAllRows: false })),
    },
  ],
  [
    "a copied part moves the cursor and keeps the round",
    { type: "partCopied", next: "b", now: NOW },
    {
      awaitingFirst: { ...firstCopy, cursor: "b" },
      awaitingFirstOverRows: { ...overlappingCopy, cursor: "b" },
      awaitingRecopy: { ...recopy, cursor: "b" },
      awaitingFollowingCopy: { ...followingCopy, cursor: "b" },
      ...eachOf(COPYING, (state) => ({ ...state, cursor: "b" })),
    },
  ],
  [
    "the last part ends the copy, unless another must follow it",
    { type: "partCopied", next: null, now: NOW },
    { ...eachOf(STATES, () => streaming), copyToRepeat: { ...newRecopy, holdsAllRows: true }, copyWithGaps: newRecopy },
  ],
  [
    "a first copy that may have been sent becomes a recopy of the same round",
    { type: "mayHaveBeenSent" },
    { awaitingFirst: awaitingRecopy, awaitingFirstOverRows: awaitingRecopy },
  ],
];

const namesWhere = (holds) => Object.keys(STATES).filter((name) => holds(STATES[name]));
const asJson = (value) => JSON.parse(JSON.stringify(value));

describe("events", () => {
  test.each(RULES)("%s", (_, event, changed) => {
    expect(eachOf(STATES, (state) => nextCopyState(state, event))).toEqual({ ...STATES, ...changed });
  });

  test("an event that changes nothing gives the same object, so that nothing is stored", () => {
    for (const [, event, changed] of RULES)
      for (const [name, state] of Object.entries(STATES))
        if (!(name in changed)) expect(nextCopyState(state, event), `${name} on ${event.type}`).toBe(state);
  });
});

test("a table awaits its copy until the first part is read", () => {
  expect(namesWhere(isAwaitingCopy)).toEqual([
    "awaitingFirst",
    "awaitingFirstOverRows",
    "awaitingRecopy",
    "awaitingFollowingCopy",
  ]);
});

test("the destination holds all rows only while streaming, or when one copy directly follows another", () => {
  expect(namesWhere(holdsAllRows)).toEqual(["streaming", "awaitingFollowingCopy", "followingCopy"]);
});

describe("the stored form", () => {
  test.each([
    ["streaming", null],
    ["awaitingFirst", { cursor: null, again: false, overlaps: false, round: THEN }],
    ["awaitingFirstOverRows", { cursor: null, again: false, overlaps: true, round: THEN }],
    ["awaitingRecopy", { cursor: null, again: true, overlaps: true, round: THEN }],
    ["awaitingFollowingCopy", { cursor: null, again: true, overlaps: true, complete: true, round: THEN }],
    ["firstCopy", { cursor: "a", again: false, overlaps: false, round: THEN }],
    ["overlappingCopy", { cursor: "a", again: false, overlaps: true, round: THEN }],
    ["recopy", { cursor: "a", again: true, overlaps: true, round: THEN }],
    ["followingCopy", { cursor: "a", again: true, overlaps: true, complete: true, round: THEN }],
    ["copyToRepeat", { cursor: "a", again: false, overlaps: true, repeat: true, round: THEN }],
  ])("%s is read and written in the released format", (name, stored) => {
    expect(fromStoredCopy(stored)).toEqual(STATES[name]);
    expect(asJson(toStoredCopy(STATES[name]))).toStrictEqual(stored);
  });

  test("a copy that was stored without a round is round 0", () => {
    expect(fromStoredCopy({ cursor: null, again: true, overlaps: true })).toEqual({ ...awaitingRecopy, round: 0 });
  });

  test("every state that events can lead to survives a restart", () => {
    const events = fc.array(fc.constantFrom(...RULES.map(([, event]) => event)));
    const property = fc.property(fc.constantFrom(...Object.values(STATES)), events, (first, happened) => {
      const state = happened.reduce(nextCopyState, first);
      expect(fromStoredCopy(asJson(toStoredCopy(state)))).toEqual(state);
    });
    fc.assert(property, { seed: 1, numRuns: 500 });
  });
});
