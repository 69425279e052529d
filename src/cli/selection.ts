// Which feeds a command is about: one by its name, or those that flags select.
import type { Command } from 'commander';
import type { FeedList } from '../feeds/index.js';
import type { FeedConfig, FleetFeedStatus, FleetStatus, RssSourceConfig } from '../index.js';
import { parseDuration, parseLabel } from './feed-options.js';
import { EXIT, type ExitCode, type Session, usageError } from './session.js';
import { count } from './terminal.js';

/** A feed must meet all that are given. */
export interface SelectionFlags {
  label?: [string, string][];
  failing?: boolean;
  failingFor?: number;
}

export interface Selected {
  feeds: FeedConfig[];
  /** `failed` if a feed was left out because no process answered for it. */
  exitCode: ExitCode;
}

/** Such an error is the sink's or the store's, and its feeds are sound. */
const DELIVERY_ERRORS = ['sink', 'store', 'fenced', 'stopped'];

export const nameOf = ({ id, url }: { id?: string; url: string }) => id ?? url;

export function withSelectionFlags(command: Command): Command {
  const addLabel = (text: string, pairs: [string, string][] = []) => [...pairs, parseLabel(text)];
  return command
    .option('--label <name=value>', 'only feeds with this label; may be repeated', addLabel)
    .option('--failing', 'only feeds that are failing or gone')
    .option('--failing-for <time>', 'only feeds that have failed for so long, such as 30d', parseDuration);
}

/** Whether the flags select. Throws if a feed is named too. */
export function selects({ label, failing, failingFor }: SelectionFlags, feed?: string): boolean {
  const isGiven = [label, failing, failingFor].some((flag) => flag !== undefined);
  if (isGiven && feed !== undefined) throw usageError('Name a feed, or select with flags, but not both');
  return isGiven;
}

function isFailing({ state, failingSince, lastError }: FleetFeedStatus, forMs: number | undefined): boolean {
  if (failingSince) {
    // Nobody asks a paused feed, so it may long have recovered.
    const until = state === 'paused' ? Date.parse(lastError?.at ?? failingSince) : Date.now();
    return forMs === undefined || until - Date.parse(failingSince) >= forMs;
  }
  return forMs === undefined && !!lastError && !DELIVERY_ERRORS.includes(lastError.code);
}

/** The listed feeds that meet the flags. It asks the processes only if it must, and was not given their `answers`. */
export async function select(
  { terminal }: Session,
  list: FeedList,
  config: RssSourceConfig,
  { label = [], failing, failingFor }: SelectionFlags,
  answers?: FleetStatus,
): Promise<Selected> {
  const labelled = (await list.list()).filter(({ labels, profile = '' }) => {
    const all = { ...config.labels, ...config.profiles?.[profile]?.labels, ...labels };
    return label.every(([name, value]) => all[name] === value);
  });
  if (!failing && failingFor === undefined) return { feeds: labelled, exitCode: EXIT.ok };

  const { feeds, silentTasks } = answers ?? (await list.status());
  const rows = new Map(feeds.filter(({ owner }) => owner !== null).map((row) => [nameOf(row), row]));
  const unknown = labelled.filter((feed) => !rows.has(nameOf(feed))).length;
  if (silentTasks > 0) terminal.note(`${count(silentTasks, 'process')} did not answer`);
  if (unknown > 0) terminal.note(`Left out: ${count(unknown, 'feed')} for which no running process answered`);
  return {
    feeds: labelled.filter((feed) => {
      const row = rows.get(nameOf(feed));
      return row && isFailing(row, failingFor);
    }),
    exitCode: unknown > 0 ? EXIT.failed : EXIT.ok,
  };
}
