import { z } from 'zod';
import {
  feedInputSchema,
  feedKey,
  formerFeedKey,
  problemsOf,
  refuse,
  scopedKey,
  sourceSchema,
  urlSchema,
} from '../config/entry-points.js';
import type { FeedInput, ParamOptions } from '../index.js';
import { besideStore } from '../kafka/offset-store.js';
import { copyList, hasChanges, listedKeys } from '../list/copy.js';
import { RssSourceError } from '../runtime/errors.js';
import type { OffsetStore } from '../types/adapters.js';
import { batchesOf } from './batches.js';
import { FEEDS_A_BATCH, withStore } from './with-store.js';

/** What `copyOffsets` copies, and where to. `publicParams` and `secretParams` are the source's, if it has any. */
export interface CopyOffsetsOptions extends ParamOptions {
  from: OffsetStore;
  to: OffsetStore;
  /** The source's `name`; `'rss'` for a source that has none. */
  name: string;
  /** The source's `feeds`. Those of its stored feed list are added, and the state of any other feed stays behind. */
  feeds: readonly FeedInput[];
  /**
   * The source's `name` from now on.
   * @defaultValue `name`
   */
  toName?: string;
  /**
   * What to do where `to` has other state for a feed: `'fail'` before anything is written, `'keep'` it, or
   * `'overwrite'` it. An entry that its feed list has already stays, except with `'overwrite'`.
   * @defaultValue `'fail'`
   */
  onConflict?: 'fail' | 'keep' | 'overwrite';
}

/** What became of each feed, named by its `id`, else its URL. */
export interface CopyOffsetsResult {
  /** `to` now has the state that `from` has. */
  copied: string[];
  /** `to` had other state, and still has it. */
  kept: string[];
  /** `from` has no state, so `to` is as it was. */
  missing: string[];
}

const MOST_NAMED = 5;

function checkOptions(options: CopyOffsetsOptions): void {
  const [name, store] = [sourceSchema.shape.name.unwrap(), sourceSchema.shape.offsetStore.unwrap()];
  const schema = z.strictObject({
    from: store,
    to: store,
    name,
    feeds: z.array(feedInputSchema),
    publicParams: sourceSchema.shape.publicParams,
    secretParams: sourceSchema.shape.secretParams,
    toName: name.optional(),
    onConflict: z.enum(['fail', 'keep', 'overwrite']).optional(),
  });
  refuse(problemsOf(schema, options));
}

/** The options, with each feed's key and the key that an earlier release gave it. */
type Plan = CopyOffsetsOptions & { formerKeys: ReadonlyMap<string, string> };

/** A feed's key as it may be shown. In a list that 0.2.0 stored, it still has the tokens of its URL. */
function shown(key: string, params: ParamOptions): string {
  const masked = urlSchema.safeParse(key).success ? feedKey(key, params) : key;
  return masked.includes('***') ? masked : key;
}

/** Each batch of feeds with what the two stores have for them. */
async function* compare(from: OffsetStore, to: OffsetStore, plan: Plan) {
  const { name, toName = name, formerKeys } = plan;
  const keysOf = (feed: string) => [feed, formerKeys.get(feed) ?? feed].map((key) => scopedKey(name, key));
  for (const batch of batchesOf([...formerKeys.keys()], FEEDS_A_BATCH)) {
    const states = await from.load([...new Set(batch.flatMap(keysOf))]);
    const present = await to.load(batch.map((feed) => scopedKey(toName, feed)));
    yield batch.map((feed) => {
      const key = scopedKey(toName, feed);
      const state = keysOf(feed)
        .map((each) => states.get(each))
        .find((found) => found !== undefined);
      const differs = state !== undefined && present.get(key) !== state;
      return { feed: shown(feed, plan), key, state, differs, conflicts: differs && present.has(key) };
    });
  }
}

function someOf(feeds: readonly string[]): string {
  const more = feeds.length > MOST_NAMED ? ` and ${feeds.length - MOST_NAMED} more` : '';
  return feeds.slice(0, MOST_NAMED).join(', ') + more;
}

async function refuseConflicts(from: OffsetStore, to: OffsetStore, options: Plan): Promise<void> {
  const feeds: string[] = [];
  for await (const batch of compare(from, to, options)) {
    feeds.push(...batch.filter(({ conflicts }) => conflicts).map(({ feed }) => feed));
  }
  if (feeds.length === 0) return;
  throw new RssSourceError(
    'store',
    `Nothing was copied: the target has other state for ${someOf(feeds)}. Set onConflict to 'keep' or 'overwrite'`,
  );
}

/** Also for a feed that keeps its state in the target: its owner drops the items that it has sent, as from any hand-over. */
async function copyHandOvers(plan: Plan): Promise<void> {
  const { name, toName = name, formerKeys } = plan;
  const feeds = new Map([...formerKeys].flatMap((keys) => keys.map((key) => [scopedKey(name, key), keys[0]])));
  const waiting = (await besideStore(plan.from, name)?.readHandOvers((key) => feeds.has(key))) ?? [];
  if (waiting.length === 0) return;
  const feedOf = (key: string) => feeds.get(key) as string;
  const target = besideStore(plan.to, toName);
  if (target)
    return target.writeHandOvers(waiting.map(({ key, body }) => ({ key: scopedKey(toName, feedOf(key)), body })));
  throw new RssSourceError(
    'store',
    `Nothing was copied: unwritten items of ${someOf([...new Set(waiting.map(({ key }) => shown(feedOf(key), plan)))])} ` +
      `were handed over at a stop, and only the Kafka store of "${toName}" could take them. Run the source as it was, ` +
      'with those feeds not paused, until it has written them. Then stop it and copy again',
  );
}

async function copyStates(from: OffsetStore, to: OffsetStore, options: Plan): Promise<CopyOffsetsResult> {
  const { onConflict } = options;
  const result: CopyOffsetsResult = { copied: [], kept: [], missing: [] };
  for await (const batch of compare(from, to, options)) {
    const changes = new Map<string, string>();
    for (const { feed, key, state, differs, conflicts } of batch) {
      if (state === undefined) result.missing.push(feed);
      else if (conflicts && onConflict !== 'overwrite') result.kept.push(feed);
      else {
        result.copied.push(feed);
        if (differs) changes.set(key, state);
      }
    }
    if (changes.size > 0) await to.save(changes);
  }
  return result;
}

async function copy(from: OffsetStore, to: OffsetStore, options: CopyOffsetsOptions): Promise<CopyOffsetsResult> {
  const { name, toName = name, feeds, onConflict = 'fail' } = options;
  const [list, toList] = [besideStore(options.from, name), besideStore(options.to, toName)];
  await list?.log.refresh();
  const formerKeys = new Map(feeds.map((feed) => [feedKey(feed, options), formerFeedKey(feed, options)]));
  const given = new Set([...formerKeys].flat());
  for (const [key, former] of list ? listedKeys(list.log) : []) if (!given.has(key)) formerKeys.set(key, former);
  const plan = { ...options, formerKeys };
  if (onConflict === 'fail') await refuseConflicts(from, to, plan);
  await copyHandOvers(plan);
  const result = await copyStates(from, to, plan);
  if (formerKeys.size === 0) list?.logger.warn(`No state was copied: "${name}" has no stored feeds, and none is given`);
  const kept = new Set(result.kept);
  const isKept = (key: string) => kept.has(shown(key, options));
  if (list && toList) await copyList(list.log, toList.log, isKept, onConflict === 'overwrite');
  else if (list && hasChanges(list.log)) {
    list.logger.warn(
      `The feed list of "${name}" and its pauses were not copied: the target is not the Kafka store of "${toName}"`,
    );
  }
  return result;
}

/**
 * Copies a source's state to another store, cluster or name, and from Kafka to Kafka also its feed list, pauses and
 * hand-overs. Stop the source first. It opens and closes both stores, leaves `from` as it is, and can be run again after a failure.
 */
export async function copyOffsets(options: CopyOffsetsOptions): Promise<CopyOffsetsResult> {
  checkOptions(options);
  return withStore(options.from, (from) => withStore(options.to, (to) => copy(from, to, options)));
}
