import type { Mark } from './fingerprint.js';

const WORDS = 5;

/** A document's marks between polls, off the heap: as objects they would be most of what a feed costs there. */
export type PackedMarks = Float64Array;

export const NO_MARKS: PackedMarks = new Float64Array(0);

export function packMarks(sightings: readonly { mark: Mark }[]): PackedMarks {
  const packed = new Float64Array(sightings.length * WORDS);
  let at = 0;
  for (const { mark } of sightings) {
    packed[at++] = mark.print0;
    packed[at++] = mark.print1;
    packed[at++] = mark.id0;
    packed[at++] = mark.id1;
    packed[at++] = mark.time ?? Number.NaN;
  }
  return packed;
}

export function markAt(packed: PackedMarks, position: number): Mark {
  const at = position * WORDS;
  const time = packed[at + 4];
  return {
    print0: (packed[at] ?? 0) | 0,
    print1: (packed[at + 1] ?? 0) | 0,
    id0: (packed[at + 2] ?? 0) | 0,
    id1: (packed[at + 3] ?? 0) | 0,
    time: Number.isNaN(time) ? undefined : time,
  };
}

export function timesIn(packed: PackedMarks): (number | undefined)[] {
  return Array.from({ length: packed.length / WORDS }, (_, position) => markAt(packed, position).time);
}
