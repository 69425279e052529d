import type { Clock } from '../runtime/clock.js';
import { shareNextRun } from '../runtime/shared-run.js';

const RETRY_MS = 5_000;

/**
 * Runs some writing, one run at a time, and after a failure every 5 s until it works. `report` gets the first failure
 * of a series, and that of the last try. Neither `run` nor `close` rejects.
 */
export function keepTrying(
  clock: Clock,
  write: () => Promise<void>,
  report: (error: unknown, isLast: boolean) => void,
) {
  let [failing, closed] = [false, false];
  let cancelRetry: (() => void) | undefined;

  const run = shareNextRun(async () => {
    if (cancelRetry) return;
    try {
      await write();
      failing = false;
    } catch (error) {
      if (!failing || closed) report(error, closed);
      failing = true;
      if (!closed) cancelRetry = clock.after(RETRY_MS, retry);
    }
  });

  function retry(): Promise<void> {
    cancelRetry?.();
    cancelRetry = undefined;
    return run();
  }

  function close(): Promise<void> {
    closed = true;
    return retry();
  }

  return { run, close, isFailing: () => failing };
}
