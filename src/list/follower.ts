import type { Feed } from '../config/feed.js';
import type { ListLog } from '../kafka/types.js';
import type { PolledFeed } from '../poll/polled-feed.js';
import { MINUTE } from '../runtime/clock.js';
import { shareNextRun } from '../runtime/shared-run.js';
import { nextSlice, nextTurn, sliceSpent } from '../runtime/slices.js';
import { answerQuestion, type Respondent } from './answers.js';
import { List } from './list.js';
import { FEED, feedKeyIn, type Notice, PAUSE, PUSH, QUESTION, type Question, REQUEST, RESEND } from './records.js';
import { Requests } from './requests.js';

/** A call's changes hold at once, unless there are so many that this would stall the event loop. */
const MOST_AT_ONCE = 1000;

export interface FollowerParts extends Respondent {
  /** Decides which feeds are this task's. `removed` resolves once the feed's last commit has ended. */
  assignment: { owns(key: string): boolean; added(feed: PolledFeed): void; removed(feed: PolledFeed): Promise<void> };
  /** Absent unless the list is stored. */
  log: ListLog | undefined;
  /** Is told why a question of another process got no answer. */
  unanswered(error: unknown): void;
  noticed(notice: Notice): void;
}

/** Keeps the source's feeds as the list has them. */
export class ListFollower {
  readonly list: List;
  readonly requests: Requests;
  readonly #parts: FollowerParts;
  /** The keys of feeds that may differ from the list. */
  readonly #behind = new Set<string>();
  readonly #catchUp = shareNextRun(async () => {
    for (const key of this.#behind) {
      this.#apply(key);
      if (sliceSpent()) await nextSlice();
    }
  });
  /** For each feed that was just paused or removed, the end of its last commit. */
  readonly #ending = new Map<string, Promise<unknown>>();
  /** Whether the changes of other processes are followed. */
  #following = false;
  #open = false;

  constructor(parts: FollowerParts, config: readonly Feed[]) {
    const { stages, feeds, assignment, log, signal } = parts;
    this.#parts = parts;
    this.list = new List(stages.settings, config, log, (records, own) => this.#changed(records, own));
    this.requests = new Requests(this.list, feeds, assignment, stages, signal);
  }

  /** Stores the config's feeds, and takes up the list as it is stored. Gives the number that the config dropped. */
  async start(opening: Promise<void>): Promise<number> {
    const dropped = await this.list.start(opening);
    this.#following = true;
    this.requests.clear();
    const records = [...(this.#parts.log?.records().keys() ?? [])].filter((record) => !record.startsWith(QUESTION));
    this.#changed([PAUSE, ...records, ...this.list.editor.view.changes.keys()], false);
    await this.caughtUp();
    return dropped;
  }

  /** After a start that failed. */
  closed(): void {
    this.#following = false;
  }

  /** Begins on what was asked while the source opened. */
  opened(): void {
    const { view, log } = this.list.editor;
    if (!log) return;
    this.#open = true;
    this.requests.opened();
    const isRecent = (record: string) => Date.now() - (view.get<{ at: number }>(record)?.at ?? 0) < MINUTE;
    const questions = view.keys(QUESTION).map((id) => QUESTION + id);
    this.#changed(questions.filter(isRecent), false);
  }

  /** Resolves once the feeds are as the list was last read. */
  async caughtUp(): Promise<void> {
    while (this.#behind.size > 0) await this.#catchUp();
  }

  /** Resolves once nothing more is written here of a feed that was paused or removed, or of any such. */
  async ended(key?: string): Promise<void> {
    await this.caughtUp();
    await (key === undefined ? Promise.all(this.#ending.values()) : this.#ending.get(key));
  }

  #changed(records: readonly string[], own: boolean): void {
    if (!own && !this.#following) return;
    const { feeds, unanswered } = this.#parts;
    const now = new Set<string>();
    const keys = own && records.length <= MOST_AT_ONCE ? now : this.#behind;
    for (const record of records) {
      if (record === PAUSE) for (const { feed } of feeds.all()) keys.add(feed.key);
      else if (record.startsWith(FEED)) keys.add(record.slice(FEED.length));
      else if (record.startsWith(PAUSE)) keys.add(record.slice(PAUSE.length));
      else if (record.startsWith(REQUEST) || record.startsWith(RESEND)) {
        const key = feedKeyIn(record);
        this.requests.note(key, record);
        // A poll that began later could be committed, and its items be sent again after the reset.
        now.add(key);
      } else if (record.startsWith(PUSH)) {
        const notice = this.list.editor.view.get<Notice>(record);
        if (notice) this.#parts.noticed(notice);
      } else if (record.startsWith(QUESTION)) {
        const question = this.list.editor.view.get<Question>(record);
        if (question) this.#answer(record.slice(QUESTION.length), question).catch(unanswered);
      }
    }
    for (const key of now) this.#apply(key);
    if (this.#behind.size > 0) void this.#catchUp();
  }

  async #answer(id: string, question: Question): Promise<void> {
    const { log, signal } = this.#parts;
    if (!log || !this.#open || signal.aborted) return;
    // The list's changes from before the question come first.
    await nextTurn();
    await this.caughtUp();
    await answerQuestion(this.#parts, log, id, question);
  }

  #apply(key: string): void {
    const { feeds, assignment, signal } = this.#parts;
    this.#behind.delete(key);
    if (signal.aborted) return;
    const current = feeds.get(key);
    const wanted = this.list.feed(key, current?.feed);
    if (wanted) {
      const polled = current ?? feeds.add(wanted);
      const paused = this.list.isPaused(key) || this.requests.isResetting(key);
      if (paused && !polled.paused) this.#noteEnding(key, polled.pause());
      if (!current) assignment.added(polled);
      else if (wanted !== current.feed) current.update(wanted);
      if (!paused && polled.paused) polled.resume();
    } else if (current) {
      feeds.delete(key);
      this.#noteEnding(key, assignment.removed(current));
    }
    this.requests.begin(key);
  }

  #noteEnding(key: string, end: Promise<void>): void {
    const ending: Promise<unknown> = Promise.all([this.#ending.get(key), end]).then(
      () => this.#ending.get(key) === ending && this.#ending.delete(key),
    );
    this.#ending.set(key, ending);
  }
}
