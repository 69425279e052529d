import { z } from 'zod';
import { createRedact } from '../../config/entry-points.js';
import type { Clock } from '../../runtime/clock.js';
import { settlesWithin } from '../../runtime/deadline.js';
import { messageOf } from '../../runtime/errors.js';
import type { Log } from '../../runtime/log.js';
import { shareStore } from '../../runtime/shared-store.js';
import type { OffsetStore } from '../../types/adapters.js';
import { CLOSING_MS } from '../attach.js';
import { keepTrying } from '../keep-trying.js';
import type { Tally } from './tally.js';

/** The rest of the closing time is for an aborted call to end, and for the store to close. */
const LAST_SAVE_MS = CLOSING_MS - 3000;

const instant = z.int().min(0).max(8e15);
const savedSchema = z.object({
  sla: z.literal(1),
  start: instant,
  end: instant,
  count: z.int().nonnegative(),
  since: z.number().optional(),
  state: z.enum(['met', 'at-risk', 'violated']).optional(),
});

function decode(text: string): Tally {
  try {
    const { sla: _version, ...tally } = savedSchema.parse(JSON.parse(text));
    return tally;
  } catch {
    throw new Error('its value is damaged or from a newer version; delete the key to count afresh');
  }
}

interface LedgerOptions {
  store: OffsetStore;
  key: string;
  clock: Clock;
  log: Log;
  /** Called once, with what the store held. Nothing is saved before it, so a count is never overwritten unread. */
  restore(saved: Tally | undefined): void;
  current(): Tally;
}

/** Keeps one SLA's tally in an offset store. Changes that come during a save wait as one. */
export function openLedger({ store: hostStore, key, clock, log, restore, current }: LedgerOptions) {
  const store = shareStore(hostStore);
  const redact = createRedact([]);
  let [opened, loaded] = [false, false];
  let saved: string | undefined;
  const givingUp = new AbortController();
  const call = { signal: givingUp.signal };

  async function save(): Promise<void> {
    if (!opened) await store.open(call);
    opened = true;
    if (!loaded) {
      saved = (await store.load([key], call)).get(key);
      restore(saved === undefined ? undefined : decode(saved));
      loaded = true;
    }
    const text = JSON.stringify({ sla: 1, ...current() });
    if (text !== saved) await store.save(new Map([[key, text]]), call);
    saved = text;
  }

  const report = (what: string) => (error: unknown) => log.error(`${what}: ${redact(messageOf(error))}`);
  const saving = keepTrying(clock, save, report(`The SLA count under "${key}" is only in memory`));
  return {
    /** Saves the tally if it changed. */
    sync: saving.run,
    /** A last save that hangs is aborted, since a process that exits during a call of the Kafka client can crash. */
    async close() {
      const last = saving.close();
      if (!(await settlesWithin(LAST_SAVE_MS, last))) givingUp.abort();
      await last;
      await store.close().catch(report("The SLA's store did not close"));
    },
  };
}
