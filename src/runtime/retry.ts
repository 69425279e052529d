import { setTimeout as sleep } from 'node:timers/promises';
import { backOffMs } from './back-off.js';

export interface RetryPolicy {
  signal: AbortSignal;
  /** The wait after the first failure. It doubles up to `capMs`. */
  firstMs: number;
  capMs: number;
  /** Whether a wait keeps the process alive. It does by default. */
  ref?: boolean;
  /** Is told of each failure, and may throw to give up. */
  failed?(error: unknown, failures: number): void;
}

/** Calls again until the call works, and resolves with its result. Resolves with nothing once the signal is aborted. */
export async function retryUntilAborted<T>(call: () => Promise<T>, policy: RetryPolicy): Promise<T | undefined> {
  const { signal, firstMs, capMs, ref } = policy;
  for (let failures = 1; !signal.aborted; failures++) {
    try {
      return await call();
    } catch (error) {
      policy.failed?.(error, failures);
    }
    await sleep(backOffMs(failures, firstMs, capMs, Math.random()), undefined, { signal, ref }).catch(() => {});
  }
  return undefined;
}
