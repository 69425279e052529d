import type { Refusal, WireRecord } from '../types/link.js';
import { guessFit, sizeOf } from './limits.js';

/**
 * Finds the records that one topic refuses even alone. A broker's limit cannot be read and its refusal names only a
 * batch, so `takes` offers it single records. `bySize` says that a larger record is never taken where a smaller one
 * is not, which compression would break.
 */
export async function findRefused(
  records: readonly WireRecord[],
  takes: (record: WireRecord) => Promise<boolean>,
  bySize: boolean,
): Promise<Refusal | undefined> {
  const largestFirst = records.toSorted((a, b) => sizeOf(b) - sizeOf(a));
  // The records before `refused` are refused, and those from `taken` on are taken. Few are refused as a rule, so the
  // steps start small: each record that is taken stays in the topic, aborted.
  let refused = 0;
  let taken = largestFirst.length;
  for (let step = 1; refused < taken; step = bySize ? step * 2 : 1) {
    const at = Math.min(refused + step - 1, (refused + taken) >> 1);
    if (await takes(largestFirst[at] as WireRecord)) taken = at;
    else refused = at + 1;
  }
  if (refused === 0) return undefined;
  const tooLarge = largestFirst.slice(0, refused);
  const largestTaken = largestFirst[refused];
  return { refused: tooLarge, fits: largestTaken ? sizeOf(largestTaken) : guessFit(tooLarge) };
}
