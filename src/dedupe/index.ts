// Items and state to changes and the next state. The rules are numbered as in docs/delivery.md.
//
//   Question              Rules   Files, in the order in which a document passes through them
//   What counts of it?    1, 5    item, item-digests (with content and urls)
//   Which item is it?     1-3     identify (with recall, pairing, guesses and foreign)
//   Was anything missed?  8       overlap, older-items, batches
//   What is sent?         4, 6, 7 plan (with edits, entry-writer, change and link-keys)
//   Trust a 304?          9       validators
//
// What is stored is in state, memory, entry and readings. What becomes of a change is entered by settle, and changes
// that were found against another state come in through merge. What became of one item is told by story, and resend
// picks the items that are to be offered again.
export { withTurnover } from './batches.js';
export { type Change, lostItemReport } from './change.js';
export { SKIP_REASONS } from './entry.js';
export { presentItems, publishedTimes } from './memory.js';
export { mergeChanges } from './merge.js';
export { differsBeyondHashes } from './readings.js';
export { nextAfter, type Outcome, settle } from './settle.js';
export {
  decodeFailed,
  encodeFailed,
  encodeState,
  type FailedItem,
  type FeedState,
  NO_STATE,
  shareTexts,
  startingState,
  stateAt,
  summaryOf,
  withFields,
} from './state.js';
export type { Wait } from './story.js';
export { validatorsFor } from './validators.js';
