import type { FleetFeedStatus, FleetStatus } from '../index.js';
import { duration } from './feed-options.js';
import { keyOf, withList } from './feeds.js';
import { nameOf, type SelectionFlags, select, selects } from './selection.js';
import { EXIT, type ExitCode, type Session, usageError } from './session.js';
import { count, type Terminal, withCommands } from './terminal.js';
import { HABITS } from './trial.js';

/** The worst first. */
const STATES = ['failing', 'gone', 'unpolled', 'host-paused', 'paused', 'active'] as const;
/** When no process runs, every feed is in trouble. */
const MOST_ROWS = 50;

function stateOf({ state, lastError, failingSince, hostPausedUntil }: FleetFeedStatus): (typeof STATES)[number] {
  if (state !== 'active') return state;
  return lastError || failingSince ? 'failing' : hostPausedUntil ? 'host-paused' : state;
}

const isTroubled = (feed: FleetFeedStatus) => !['paused', 'active'].includes(stateOf(feed));

function relative(time: string | null): string | null {
  const ms = Date.now() - Date.parse(time ?? '');
  return time && (ms < 0 ? `in ${duration(-ms)}` : `${duration(ms)} ago`);
}

const moment = (time: string | null) => time && `${time} (${relative(time)})`;

/** All that is wrong with a feed, for its row. */
function problemsOf({ url, lastError, failingSince, movedTo, hostPausedUntil }: FleetFeedStatus): string {
  const problems = [
    // The message begins with the URL, which the row has already.
    lastError && withCommands(lastError.message.split(`${url}: `).at(-1)?.replace(/\.$/, '') ?? ''),
    failingSince && `Failing for ${duration(Math.max(0, Date.now() - Date.parse(failingSince)))}`,
    hostPausedUntil && `Its host's pause ends ${relative(hostPausedUntil)}`,
    movedTo && `Moved to ${movedTo}`,
  ];
  return problems.filter(Boolean).join('. ');
}

function showFleet(terminal: Terminal, { name, tasks, silentTasks, feeds }: FleetStatus, all: boolean): void {
  const numbers = STATES.map((state) => [feeds.filter((feed) => stateOf(feed) === state).length, state]);
  const states = numbers.flatMap(([number, state]) => (number ? `, ${number.toLocaleString('en')} ${state}` : []));
  const processes = `${count(tasks.length, 'process')} answered`;
  terminal.line(
    `${name}: ${count(feeds.length, 'feed')}${states.join('')}; ${processes}${silentTasks > 0 ? `, ${silentTasks} did not` : ''}`,
  );
  if (tasks.length > 0) terminal.line();
  terminal.table(
    ['PROCESS', 'HEALTH', 'FEEDS', 'BUFFERED'],
    tasks.map(({ id, health, feeds, buffer }) => [id, health, feeds, buffer.records]),
  );
  for (const { id, deliveryError, warnings } of tasks) {
    if (deliveryError) terminal.line(`${id} cannot deliver (${deliveryError.code}): ${deliveryError.message}`);
    for (const { message } of warnings) terminal.line(`${id}: ${message}`);
  }
  const shown = all ? feeds : feeds.filter((feed) => isTroubled(feed) || feed.movedTo).slice(0, MOST_ROWS);
  if (feeds.length > 0) terminal.line();
  terminal.table(
    ['FEED', 'STATE', 'POLLED', 'NEWS', 'SENT', 'PROBLEM'],
    shown.map((feed) => [
      nameOf(feed),
      stateOf(feed),
      relative(feed.lastSuccessAt),
      relative(feed.lastItemAt),
      feed.sent,
      problemsOf(feed),
    ]),
    'PROBLEM',
  );
  const more = feeds.length - shown.length;
  if (more > 0) terminal.line(`--all shows ${count(more, shown.length > 0 ? 'more feed' : 'feed')}`);
}

function showFeed(terminal: Terminal, feed: FleetFeedStatus, { tasks }: FleetStatus): void {
  const { lastError, owner, ageMs } = feed;
  const owned =
    owner === null
      ? {}
      : {
          'Failing since': moment(feed.failingSince),
          Failures: feed.consecutiveFailures || null,
          'Moved to': feed.movedTo,
          'Host paused until': moment(feed.hostPausedUntil),
          'Last HTTP status': feed.lastHttpStatus,
          'Last good poll': moment(feed.lastSuccessAt) ?? 'none by this owner',
          'Last record': moment(feed.lastItemAt) ?? 'none',
          'Next poll': moment(feed.nextPollAt),
          Push: feed.push && `${feed.push.state} at ${feed.push.hub}`,
          'Last ping': moment(feed.push?.lastPingAt ?? null),
          Items: feed.items,
          Sent: feed.sent,
          Skipped: feed.skipped,
          Filtered: feed.filtered,
          Retrying: feed.retrying,
          'Held back': feed.heldBack,
          Buffered: feed.buffered,
        };
  terminal.fields({
    Id: feed.id,
    URL: feed.url,
    State: stateOf(feed),
    Owner: owner === null ? 'none' : `${owner}, as of ${duration(ageMs ?? 0)} ago`,
    Error: lastError && `${lastError.code}, ${relative(lastError.at)}: ${lastError.message}`,
    'Cannot deliver': tasks.find(({ id }) => id === owner)?.deliveryError?.message,
    ...owned,
  });
  for (const habit of feed.habits) terminal.line(`Odd: ${HABITS[habit] ?? habit}`);
}

export async function status(
  session: Session,
  name: string | undefined,
  flags: SelectionFlags & { all?: boolean },
): Promise<ExitCode> {
  const { terminal } = session;
  const isSelection = selects(flags, name);
  const [key, fleet, selected] = await withList(session, 'Asking the processes', async (list, config) => {
    const key = name === undefined ? undefined : await keyOf(list, name);
    const fleet = await list.status();
    return [key, fleet, isSelection ? await select(session, list, config, flags, fleet) : undefined] as const;
  });
  if (selected) {
    const keys = new Set(selected.feeds.map(nameOf));
    fleet.feeds = fleet.feeds.filter((feed) => keys.has(nameOf(feed)));
  }
  const down = fleet.tasks.filter(({ health }) => health === 'down');
  if (key !== undefined) {
    const feed = fleet.feeds.find((each) => nameOf(each) === key);
    if (!feed) throw usageError(`${key} has just been removed`);
    terminal.result(feed, () => showFeed(terminal, feed, fleet));
    return isTroubled(feed) || down.some(({ id }) => id === feed.owner) ? EXIT.failed : EXIT.ok;
  }
  const rank = (feed: FleetFeedStatus) => STATES.indexOf(stateOf(feed));
  fleet.feeds.sort((a, b) => rank(a) - rank(b) || (nameOf(a) < nameOf(b) ? -1 : 1));
  terminal.result(fleet, () => showFleet(terminal, fleet, flags.all || isSelection));
  // A wrong name has no feeds and no processes, and must not look healthy.
  return fleet.feeds.some(isTroubled) || down.length > 0 || fleet.tasks.length === 0
    ? EXIT.failed
    : (selected?.exitCode ?? EXIT.ok);
}
