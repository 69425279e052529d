import { DAY } from '../../runtime/clock.js';
import { offsetAt } from '../../runtime/time-zone.js';

/** Converts between instants and wall time, which is what the zone's clocks show, counted as if it were UTC. */
export interface Zone {
  wallTime(instant: number): number;
  /** A time that the clocks show twice is its first showing; one that they skip is moved on by the jump. */
  instant(wallTime: number): number;
}

export function zoneOf(timeZone: string): Zone {
  const offsetOf = (instant: number) => offsetAt(timeZone, instant);
  return {
    wallTime: (instant) => instant + offsetOf(instant),
    instant(wallTime) {
      const [before, after] = [offsetOf(wallTime - DAY), offsetOf(wallTime + DAY)];
      return wallTime - ([before, after].find((offset) => offsetOf(wallTime - offset) === offset) ?? before);
    },
  };
}
