// How a process that a hub has called tells the feed's owner: through records beside the feed list's.
import { setTimeout as sleep } from 'node:timers/promises';
import type { ListEditor } from '../list/editor.js';
import { type Draft, type Notice, PUSH } from '../list/records.js';
import { MINUTE } from '../runtime/clock.js';
import { ASKED_LEASE_MS } from './lease.js';
import { PING_GAP_MS } from './pings.js';

/** The least time between two writes of a record. */
const GAP_MS = { ping: PING_GAP_MS, lease: 1000 };
/** Long enough for a dead owner's successor to read a notice. */
export const KEEP_MS = 10 * MINUTE;

/** A subscription has two records: its last ping, and the last word on its lease. */
const recordOf = (id: string, kind: Notice['kind']) => `${PUSH}${id}/${kind === 'ping' ? 'ping' : 'lease'}`;

export class Notices {
  /** The records that were just written, each with the notice that is to follow. */
  readonly #held = new Map<string, Notice | undefined>();

  constructor(
    private readonly editor: ListEditor,
    private readonly signal: AbortSignal,
  ) {}

  leaseOf(id: string): Notice | undefined {
    return this.editor.view.get(recordOf(id, 'verified'));
  }

  /** Writes the first notice at once. Of those that follow closely it writes the last, a little later. */
  send(notice: Notice): void {
    const record = recordOf(notice.id, notice.kind);
    const isHeld = this.#held.has(record);
    this.#held.set(record, notice);
    if (!isHeld) this.#drain(record, notice.kind === 'ping' ? GAP_MS.ping : GAP_MS.lease).catch(() => {});
  }

  /** Tells all processes that a subscription is no longer wanted, or is wanted again. Resolves once that is stored. */
  setEnded(id: string, key: string, isEnded: boolean): Promise<void> {
    const [record, notice] = [recordOf(id, 'ended'), { kind: 'ended', id, key, at: Date.now() } satisfies Notice];
    return this.editor.apply((draft) => draft.set(record, isEnded ? notice : null));
  }

  /** Deletes old notices. That of an end stays until the lease in a removed feed's state is due for renewal anyway. */
  sweep(): void {
    const { view } = this.editor;
    const isOld = (notice: Notice | undefined) =>
      notice && Date.now() - notice.at > (notice.kind === 'ended' ? ASKED_LEASE_MS : KEEP_MS);
    const old = view.keys(PUSH).filter((name) => isOld(view.get(PUSH + name)));
    if (old.length === 0) return;
    const deleted = this.editor.apply((draft) => {
      for (const name of old) if (isOld(draft.get(PUSH + name))) draft.set(PUSH + name, null);
    });
    deleted.catch(() => {});
  }

  async #drain(record: string, gapMs: number): Promise<void> {
    for (let notice = this.#held.get(record); notice; notice = this.#held.get(record)) {
      const value = notice;
      this.#held.set(record, undefined);
      // The editor tries a failed write again. Nothing more is queued behind it meanwhile.
      const edit = (draft: Draft) => draft.get<Notice>(record)?.kind === 'ended' || draft.set(record, value);
      this.editor.apply(edit).catch(() => {});
      do await sleep(gapMs, undefined, { signal: this.signal, ref: false });
      while (this.editor.log && this.editor.view.changes.has(record));
    }
    this.#held.delete(record);
  }
}
