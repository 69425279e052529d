import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf, RssSourceError } from '../../runtime/errors.js';
import { nextSlice, sliceSpent } from '../../runtime/slices.js';
import { kafkaError } from '../client/errors.js';
import { groupOf } from '../state/format.js';
import type { OffsetsTopic } from '../state/offsets-topic.js';
import type { Group } from './group.js';

/** Two heartbeats, in which a task learns whether its session has ended. */
const CONFIRM_MS = 1000;
const REJOIN_POLL_MS = 50;

/** An unbroken time of owning one partition. */
interface Term {
  /** The keys loaded in this term. Absent in the first, before which the source had no state that could be stale. */
  loaded?: Set<string>;
}

const moved = () => new RssSourceError('store', 'Nothing was committed, as some of the feeds went to another process');

/** What an `'auto'` task has been told that it owns. It tells the source of every change, and refuses stale commits. */
export class Assignment {
  /** Replaced on every change. Absent until `start`. */
  #terms?: ReadonlyMap<number, Term>;
  readonly #ownedBefore = new Set<number>();
  #lost = false;
  #losses = 0;
  #confirming = 0;

  /** `released` is called with partitions that somebody else may write from now on. */
  constructor(
    readonly group: Group,
    private readonly offsets: OffsetsTopic,
    private readonly listener: { assigned(partitions: readonly number[]): void; lost(): void },
    private readonly released: (partitions: number[]) => void,
  ) {}

  get partitions(): number[] {
    return this.#terms ? [...this.#terms.keys()] : this.#assigned();
  }

  termOf(partition: number): object | undefined {
    return this.#terms?.get(partition);
  }

  start(): void {
    this.#announce(this.#assigned());
  }

  /** Catches up with the group. The client may know of a loss some time before its callback reports it. */
  update(): void {
    if (!this.#terms) return;
    const partitions = this.#assigned();
    const changed = this.#lost || partitions.join() !== this.partitions.join();
    if (this.group.lost) this.#lose();
    else if (changed && this.#confirming === 0) this.#announce(partitions);
  }

  /** Another task has fenced this one. Unless the session turns out to have ended too, the assignment stands. */
  async claimLost(): Promise<void> {
    if (!this.#terms) return;
    this.#lose();
    this.#confirming++;
    await sleep(CONFIRM_MS, undefined, { ref: false });
    this.#confirming--;
    this.update();
  }

  /** Rejects if the task is still lost at the deadline. One that wakes from a pause rejoins in a moment. */
  async check(deadline: number, signal: AbortSignal): Promise<void> {
    for (this.update(); this.#lost && performance.now() < deadline && !signal.aborted; ) await sleep(REJOIN_POLL_MS);
    this.#checkMember(this.#losses);
  }

  /** What is owned now, for a load or commit to hold itself against. Throws while the task is lost. */
  snapshot() {
    const losses = this.#losses;
    this.#checkMember(losses);
    const terms = this.#terms ?? new Map<number, Term>();
    const loadedOf = (key: string) => terms.get(this.offsets.partitionOf(key))?.loaded;
    const anyRegained = [...terms.values()].some(({ loaded }) => loaded);
    const holds = (at: number) => terms.has(at) && terms.get(at) === this.termOf(at);
    return {
      /** Whether the task has owned the partition ever since. */
      holds,
      /** Throws unless the task has been in its group, and has owned the partitions, ever since. */
      check: (partitions: readonly number[] = []) => {
        this.#checkMember(losses);
        if (!partitions.every(holds)) throw moved();
      },
      /** A partition can go and come back during the write to a host's own sink that precedes the commit. */
      checkLoaded: async (changes: ReadonlyMap<string, string | null>) => {
        for (const [key, state] of anyRegained ? changes : []) {
          if (state !== null && loadedOf(key)?.has(key) === false) throw moved();
          if (sliceSpent()) await nextSlice();
        }
      },
      noteLoaded: async (keys: Iterable<string>) => {
        for (const key of anyRegained ? keys : []) {
          loadedOf(key)?.add(key);
          if (sliceSpent()) await nextSlice();
        }
      },
    };
  }

  /** The source hears of a loss before it sees this error. */
  #checkMember(losses: number): void {
    this.update();
    if (!this.#lost && losses === this.#losses) return;
    const { cluster, name } = this.offsets;
    const why = this.group.lost ? `. It has not rejoined: ${messageOf(this.group.cause)}` : '';
    const message = `this task lost its place, so its feeds may have gone to another process${why}`;
    throw kafkaError(cluster.context.kafka, 'store', `stay in the group ${groupOf(name)}`, new Error(message));
  }

  /** Partitions that were added to the topic hold no state. */
  #assigned(): number[] {
    return [...this.group.partitions].filter((at) => at < this.offsets.partitions).sort((a, b) => a - b);
  }

  #announce(partitions: number[]): void {
    this.#lost = false;
    this.#own(partitions);
    this.listener.assigned(partitions);
  }

  #lose(): void {
    if (this.#lost) return;
    this.#lost = true;
    this.#losses++;
    this.#own([]);
    this.listener.lost();
  }

  #own(partitions: number[]): void {
    const gone = [...(this.#terms?.keys() ?? [])].filter((at) => !partitions.includes(at));
    for (const at of gone) this.#ownedBefore.add(at);
    this.released(gone);
    const newTerm = (at: number): Term => (this.#ownedBefore.has(at) ? { loaded: new Set() } : {});
    this.#terms = new Map(partitions.map((at) => [at, this.#terms?.get(at) ?? newTerm(at)]));
  }
}
