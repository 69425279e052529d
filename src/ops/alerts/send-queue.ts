import { createRedact } from '../../config/entry-points.js';
import { type Clock, MINUTE } from '../../runtime/clock.js';
import { unlessAborted } from '../../runtime/deadline.js';
import { messageOf } from '../../runtime/errors.js';
import type { Log } from '../../runtime/log.js';
import { withinClosingTime } from '../attach.js';
import type { Alert } from './alert.js';
import type { Notify } from './options.js';

const MAX_WAITING = 100;
const ATTEMPT_MS = MINUTE;
const RETRY_AFTER_MS = [5_000, 30_000, 2 * MINUTE, 10 * MINUTE, 30 * MINUTE];

export interface SendQueue {
  push(alert: Alert): void;
  /** Gives every waiting alert a last try, all at once. Never rejects. */
  close(): Promise<void>;
}

/** Sends alerts through one channel, in order. An alert that is given up goes to the log in full. */
export function createSendQueue(channel: string, notify: Notify, clock: Clock, log: Log): SendQueue {
  const redact = createRedact([]);
  const waiting: Alert[] = [];
  const aborts = new Set<() => void>();
  let sending: Promise<void> | undefined;
  let closing = false;
  let abandoned = false;
  let wake = () => {};

  const giveUp = (alert: Alert, reason: string) => log.error(`Alert not sent by ${channel} (${reason}): ${alert.text}`);

  /** Resolves with the reason if it failed. */
  async function attempt(alert: Alert): Promise<string | undefined> {
    const timeUp = new AbortController();
    const abort = () => timeUp.abort();
    const cancelTimer = clock.after(ATTEMPT_MS, abort);
    aborts.add(abort);
    try {
      await unlessAborted(Promise.resolve(notify(structuredClone(alert), timeUp.signal)), timeUp.signal);
      return undefined;
    } catch (error) {
      return timeUp.signal.aborted ? 'no answer in time' : redact(messageOf(error)) || 'no reason given';
    } finally {
      cancelTimer();
      aborts.delete(abort);
    }
  }

  const pause = (ms: number) =>
    new Promise<void>((resolve) => {
      const cancelTimer = clock.after(ms, resolve);
      wake = () => {
        cancelTimer();
        resolve();
      };
    });

  async function send(alert: Alert): Promise<void> {
    for (let tries = 0; ; tries++) {
      const retryAfterMs = closing ? undefined : RETRY_AFTER_MS[tries];
      const failure = await attempt(alert);
      if (failure === undefined) return;
      if (retryAfterMs === undefined || abandoned) return giveUp(alert, failure);
      log.warn(`An alert could not be sent by ${channel} and will be tried again: ${failure}`);
      if (!closing) await pause(retryAfterMs);
    }
  }

  async function sendWaiting(): Promise<void> {
    for (let alert = waiting.shift(); alert; alert = waiting.shift()) await send(alert);
    sending = undefined;
  }

  return {
    push(alert) {
      waiting.push(alert);
      for (const oldest of waiting.splice(0, waiting.length - MAX_WAITING)) giveUp(oldest, 'too many are waiting');
      sending ??= sendWaiting();
    },
    async close() {
      closing = true;
      wake();
      const sent = Promise.all([sending, ...waiting.splice(0).map(send)]);
      await withinClosingTime(sent);
      abandoned = true;
      for (const abort of aborts) abort();
      await sent;
    },
  };
}
