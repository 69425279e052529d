// A call of feedsmith costs as much as reading 20 items before it reads any, so the items of all documents that are
// being read at the same time share calls. If a call does not give back exactly its items, each is parsed again alone.
import { randomUUID } from 'node:crypto';
import { type AtomFeed, parseAtomFeed, parseRssFeed, type RssFeed } from 'feedsmith';
import { firstSlice, nextSlice, nextTurn, sliceSpent } from '../../runtime/slices.js';

export type Format = 'rss' | 'atom';
export type ParsedItem = RssFeed.Item<string> | AtomFeed.Entry<string>;

/** The feed that items are parsed in. */
interface Envelope {
  format: Format;
  /** Of namespaces, as attributes of the root element. */
  declarations: string;
}

/** The prefixes that fields come from are always declared, so that nothing in an item can give them another meaning. */
const CUSTOMARY =
  ' xmlns:atom="http://www.w3.org/2005/Atom" xmlns:content="http://purl.org/rss/1.0/modules/content/"' +
  ' xmlns:dc="http://purl.org/dc/elements/1.1/" xmlns:dcterms="http://purl.org/dc/terms/"' +
  ' xmlns:media="http://search.yahoo.com/mrss/" xmlns:itunes="http://www.itunes.com/dtds/podcast-1.0.dtd"';

interface UnparsedItem {
  xml: string;
  weight: number;
  resolve(item: ParsedItem | undefined): void;
}

/** About 3 ms of parsing. A character weighs 1. */
const BATCH_WEIGHT = 96 * 1024;
const ELEMENT_WEIGHT = 64;

const queues = new Map<string, { envelope: Envelope; jobs: UnparsedItem[] }>();
/** Of the jobs that came since the queues were last empty. */
let queuedWeight = 0;
let stopGathering: (() => void) | undefined;

/**
 * feedsmith's reading of each job, or nothing if one of them is at fault. Each item is marked with an id that no feed
 * can guess, so an item that is dropped, swallows the next or poses as another is noticed.
 */
function parse({ format, declarations }: Envelope, jobs: UnparsedItem[]): ParsedItem[] | undefined {
  const mark = randomUUID().slice(0, 8);
  const isAtom = format === 'atom';
  const tag = isAtom ? 'entry' : 'item';
  try {
    // Joined at once, since feedsmith reads a flat string faster than one that was added to.
    const xml = [
      isAtom ? `<feed${declarations}${CUSTOMARY}>` : `<rss version="2.0"${declarations}${CUSTOMARY}><channel>`,
      ...jobs.map((job, index) => `<${tag} xml:id="${mark}${index}">${job.xml}</${tag}>`),
      isAtom ? '</feed>' : '</channel></rss>',
    ].join('');
    const items = isAtom ? parseAtomFeed(xml).entries : parseRssFeed(xml).items;
    const isWhole = items?.length === jobs.length && items.every((item, index) => item.xml?.id === `${mark}${index}`);
    return isWhole ? items : undefined;
  } catch {
    return undefined;
  }
}

/** Takes the jobs of one call. A job that weighs more than a batch goes alone. */
function takeBatch(jobs: UnparsedItem[]): UnparsedItem[] {
  let weight = 0;
  const over = jobs.findIndex((job) => {
    weight += job.weight;
    return weight > BATCH_WEIGHT;
  });
  return jobs.splice(0, over < 0 ? jobs.length : Math.max(over, 1));
}

/** While there is little and each turn of the event loop brings more, it pays to wait for the next. */
async function gather(): Promise<void> {
  // The caller has yet to queue its other items.
  await Promise.resolve();
  for (let before = 0; queuedWeight > before && queuedWeight < BATCH_WEIGHT / 2; ) {
    before = queuedWeight;
    await new Promise<void>((resolve) => {
      stopGathering = resolve;
      // Behind the polls that are about to bring their items.
      void nextTurn().then(firstSlice).then(resolve);
    });
  }
}

async function drain(): Promise<void> {
  await gather();
  for (const [key, queue] of queues) {
    if (sliceSpent()) await nextSlice();
    const batch = takeBatch(queue.jobs);
    const items = parse(queue.envelope, batch);
    if (items || batch.length === 1) for (const [index, job] of batch.entries()) job.resolve(items?.[index]);
    else queue.jobs.unshift(...batch.map((job) => ({ ...job, weight: Number.POSITIVE_INFINITY })));
    // Entered again, the queue has its next turn after the others.
    queues.delete(key);
    if (queue.jobs.length > 0) queues.set(key, queue);
  }
  queuedWeight = 0;
}

/** Has feedsmith parse the elements of one item. Gives nothing if it cannot. */
export function parseItem(envelope: Envelope, xml: string, elements: number): Promise<ParsedItem | undefined> {
  return new Promise((resolve) => {
    // feedsmith takes whatever looks like a declaration, even in text, to hold for all items of the call.
    const inner = new Set(xml.match(/xmlns:[^\s=]{0,200}(?:\s*=\s*(?:"[^"]{0,200}|'[^']{0,200}))?/gi));
    const key = [envelope.format, envelope.declarations, ...inner].join();
    const queue = queues.get(key) ?? { envelope, jobs: [] };
    const weight = xml.length + (elements + 2) * ELEMENT_WEIGHT;
    queue.jobs.push({ xml, weight, resolve });
    queues.set(key, queue);
    queuedWeight += weight;
    if (queuedWeight === weight) void drain();
    else if (queuedWeight >= BATCH_WEIGHT / 2) stopGathering?.();
  });
}
