import pLimit from 'p-limit';

/**
 * Lets callers share the next run. A call joins the run that has not begun yet, or asks for a new one, and settles as
 * that run does. The run gets the arguments of its callers, in order.
 *
 * `schedule` decides when a run begins: by default, once the one before it has ended. It must not call `begin` before
 * it has returned.
 */
export function shareNextRun<Item = void, Result = void>(
  run: (items: Item[]) => Promise<Result> | Result,
  schedule: (begin: () => Promise<Result>) => Promise<Result> = pLimit(1),
): (item: Item) => Promise<Result> {
  let items: Item[] = [];
  /** Dropped once the run begins, or it would keep the run's result in memory. */
  let next: Promise<Result> | undefined;
  const begin = async () => {
    const batch = items;
    items = [];
    next = undefined;
    return run(batch);
  };
  return (item) => {
    if (items.push(item) === 1) next = schedule(begin);
    return next as Promise<Result>;
  };
}
