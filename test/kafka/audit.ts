// Compares the topics after a run of faults with what the hosts were served and what they reported.
import { readTopic } from '../support/broker.js';
import { fatesOf, SOUND, servedIn } from './accounts.js';
import { editsIn } from './fleet.js';

const MOST_TRAILS = 10;
const MOST_EVENTS = 40;
/** It takes this many to show that a host held nothing, since one may miss records on their way to a hand-over. */
const EMPTY_STATUSES = 3;
const time = (at) => new Date(at).toISOString().slice(11, 23);

/** Neighbours with the same unsound fate, as `{ fate, from, to }`. */
function wrongRuns(fates) {
  const runs = [];
  let open;
  for (const [index, fate] of fates.entries()) {
    if (fate === 'filtered') continue;
    if (SOUND.includes(fate)) open = undefined;
    else if (open?.fate === fate) open.to = index + 1;
    else {
      open = { fate, from: index + 1, to: index + 1 };
      runs.push(open);
    }
  }
  return runs;
}

/** Who was served an item, who wrote it, and what happened to those hosts and the feed from shortly before. */
function trailOf(n, url, { requests, records }, { hosts, urls }) {
  const served = servedIn(requests, n);
  const written = records.filter((record) => record.n === n);
  const next = requests.find(({ oldest }) => oldest > n);
  const involved = new Set([...served, next ?? []].flat().map(({ host }) => host));
  for (const { writer } of written) involved.add(writer);
  const since = ((served[0] ?? next)?.at ?? Date.now()) - 5000;
  const isOfOtherFeed = (text) => (text.match(/http:[\w/.:]+\d/g) ?? [url]).every((each) => each !== url);
  const id = `${urls.indexOf(url)}-${n}`;
  // The log has each outage once, and the transform fails on other items all the time.
  const isNoise = ({ event, data }) =>
    event === 'deliveryError' ||
    ((event === 'failed' || event === 'skipped' || /^(A transform failed|Skipped)/.test(data)) &&
      !new RegExp(`\\b${id}\\b`).test(JSON.stringify(data)));
  const events = [...involved]
    .flatMap((host) => hosts[host].events.map((event) => ({ host, ...event })))
    .filter((each) => each.at > since && !isNoise(each))
    .map((each) => (each.event === 'assignment' ? { ...each, data: { hasFeed: each.data.includes(url) } } : each))
    .filter(({ data = '' }) => !isOfOtherFeed(JSON.stringify(data)))
    .sort((a, b) => a.at - b.at);
  return [
    `  Item ${n} was served to ${served.map(({ host, at, readAt }) => `host ${host} at ${time(at)}${readAt ? '' : ' (not read)'}`).join(', ') || 'nobody'}`,
    ...written.map(({ request, writer, at }) => `  Found by host ${request.host}, written by ${writer} at ${time(at)}`),
    ...events
      .slice(0, MOST_EVENTS)
      .map(({ host, at, event, data = '' }) => `  ${time(at)} host ${host} ${event} ${JSON.stringify(data)}`),
  ];
}

/** `requests` are each feed's. The run is sound if there are no `problems`. */
export async function audit(brokers, fleet, requests) {
  const { name, hosts, urls, feeds } = fleet;
  const all = (event) => hosts.flatMap((host) => host.of(event));
  const written = await readTopic(brokers, name);
  const offsets = await fleet.offsets();
  const killed = new Map();
  for (const [n, host] of hosts.entries()) {
    if (host.killed && host.child.signalCode === 'SIGKILL') killed.set(n, host.emptyAt.at(-EMPTY_STATUSES) ?? 0);
  }
  // A kill just after a commit loses the `skipped` event, but not the dead letter.
  const letters = (await readTopic(brokers, `${name}.dead`)).map(({ value }) => JSON.parse(value).id);
  // An item that has left the feed may be reported by its `rss.item` alone.
  const idsByItem = new Map(all('failed').map(({ id, item }) => [item, id]));
  const skipped = [...all('skipped'), ...letters].map((id) => idsByItem.get(id) ?? id);
  const found = written.map(({ value, headers, timestamp }) => {
    const [feed, n] = JSON.parse(value).id.split('-').map(Number);
    return {
      feed,
      n,
      request: requests[feed][headers['x-request']],
      writer: Number(headers['x-writer']),
      at: timestamp,
    };
  });

  const problems = [];
  const fates = Object.fromEntries(SOUND.map((fate) => [fate, 0]));
  for (const [feed, url] of urls.entries()) {
    const numbers = (ids) =>
      new Set(ids.filter((id) => id.startsWith(`${feed}-`)).map((id) => Number(id.split('-')[1])));
    for (const request of requests[feed]) request.readAt = hosts[request.host].read.get(`${feed}-${request.newest}`);
    const history = {
      published: feeds.lengths[feed],
      requests: requests[feed],
      records: found.filter((record) => record.feed === feed),
      gaps: hosts.flatMap(({ events }, host) =>
        events.filter(({ event, data }) => event === 'gap' && data === url).map(({ at }) => ({ host, at })),
      ),
      failed: numbers([...idsByItem.values()]),
      skipped: numbers(skipped),
      killed,
    };
    const own = fatesOf(history);
    for (const fate of own) fates[fate] = (fates[fate] ?? 0) + 1;
    for (const { fate, from, to } of wrongRuns(own)) {
      const trail = problems.length < MOST_TRAILS ? trailOf(from, url, history, fleet) : [];
      problems.push(
        [`Feed ${feed}, which shows ${feeds.windows[feed]}: items ${from} to ${to} ${fate}`, ...trail].join('\n'),
      );
    }
  }
  for (const [n, { child, of }] of hosts.entries()) {
    for (const { message } of of('error')) problems.push(`Host ${n} failed: ${message}`);
    if (!killed.has(n) && child.exitCode !== 0)
      problems.push(`Host ${n} ended with ${child.exitCode ?? child.signalCode}`);
  }
  const edits = editsIn(offsets);
  if (edits === 0) problems.push('No state was written as an edit');

  return {
    problems,
    /** How many items had each fate. */
    fates,
    edits,
    gaps: all('gap').length,
    /** A deleted message leaves a tombstone, which compaction keeps for a day. */
    handOvers: new Set(offsets.map(({ key }) => key).filter((key) => key?.startsWith('message/'))).size,
    /** Records that one host found and another wrote. */
    handedOver: found.filter(({ request, writer }) => request.host !== writer).length,
    aborted: (await readTopic(brokers, name, { 'isolation.level': 'read_uncommitted' })).length - written.length,
  };
}
