import { offsetAt } from '../../runtime/time-zone.js';
import { MINUTE_MS } from './calendar.js';

/** Minutes east of UTC, or the name of a zone whose offset depends on the date. */
export type Zone = number | string;

/** Abbreviations by their hours east of UTC. RFC 822 settles the North American ones. */
const FIXED: [number, string][] = [
  [-10, 'hst'],
  [-9, 'akst hdt'],
  [-8, 'pst akdt'],
  [-7, 'mst pdt'],
  [-6, 'cst mdt'],
  [-5, 'est cdt cot pet'],
  [-4, 'edt clt vet bot'],
  [-3.5, 'nst'],
  [-3, 'adt art brt clst uyt'],
  [-2.5, 'ndt'],
  [-2, 'brst'],
  [0, 'z ut utc gmt wet wez'],
  [1, 'bst cet met mez west wesz wat'],
  [2, 'cest cedt mest mesz eet oez cat sast'],
  [3, 'eest oesz msk мск eat idt trt'],
  [3.5, 'irst'],
  [4, 'msd'],
  [5, 'pkt uzt'],
  [5.75, 'npt'],
  [7, 'ict wib'],
  [8, 'hkt sgt myt pht phst awst wita'],
  [9, 'jst kst wit'],
  [9.5, 'acst'],
  [10, 'aest chst pgt'],
  [10.5, 'acdt'],
  [11, 'aedt'],
  [12, 'nzst fjt'],
  [13, 'nzdt'],
];

const ZONES = new Map<string, Zone>([
  ...FIXED.flatMap(([hours, names]) => names.split(' ').map((name): [string, Zone] => [name, hours * 60])),
  ['aet', 'Australia/Sydney'],
  ['nzt', 'Pacific/Auckland'],
  ['et', 'America/New_York'],
  ['ct', 'America/Chicago'],
  ['mt', 'America/Denver'],
  ['pt', 'America/Los_Angeles'],
]);

/** India, Ireland or Israel; Atlantic or Arabia; the Gulf or South Georgia; Samoa or Singapore; Amazon or Armenia. */
const AMBIGUOUS = new Set(['ist', 'ast', 'gst', 'sst', 'amt']);

export const zoneNamed = (word: string): Zone | undefined => ZONES.get(word);
export const isAmbiguousZone = (word: string): boolean => AMBIGUOUS.has(word);

/** The instant at which the clocks of a zone show the given time. */
export function inZone(clock: number, zone: Zone): number | undefined {
  if (typeof zone === 'number') return clock - zone * MINUTE_MS;
  try {
    return clock - offsetAt(zone, clock - offsetAt(zone, clock));
  } catch {
    return undefined;
  }
}
