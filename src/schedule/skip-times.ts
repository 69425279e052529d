/** RSS's `skipHours` and `skipDays`, in UTC. Sunday is 0. */
export interface SkipTimes {
  hours: readonly number[];
  days: readonly number[];
}
