import { onTestFinished, vi } from 'vitest';
import { createRssSource } from '../../src/index.js';
import { createMemoryOffsetStore, createMemorySink } from '../../src/testing/index.js';
import { item, quiet, serve } from '../support/feeds.js';

const EVENTS = ['item', 'poll', 'feedError', 'deliveryError', 'warning', 'skipped', 'gap', 'assignment', 'health'];

/** A feed server, a memory sink and store, and sources on them whose events are all collected in `events`. */
export async function rig(routes = {}, shared = {}) {
  const server = await serve(routes);
  const sink = createMemorySink();
  const store = createMemoryOffsetStore();
  const saves = vi.spyOn(store, 'save');
  const events = Object.fromEntries(EVENTS.map((name) => [name, []]));
  let taken = 0;

  function open(config = {}) {
    const source = createRssSource({
      feeds: [server.url()],
      sink,
      offsetStore: store,
      logger: quiet,
      ...shared,
      ...config,
    });
    for (const name of EVENTS) source.on(name, (event) => events[name].push(event));
    onTestFinished(() => source.stop());
    return source;
  }

  /** The titles written since the last call. */
  function fresh() {
    const titles = sink.records.slice(taken).map(({ value }) => value.title);
    taken = sink.records.length;
    return titles;
  }

  /** Serves a document, polls it with a source of its own as after a restart, and gives the titles written. */
  async function poll(document, config) {
    if (document !== undefined) routes['/feed'] = document;
    const source = open(config);
    try {
      await source.pollOnce();
    } finally {
      await source.stop();
    }
    return fresh();
  }

  return { ...server, sink, store, saves, events, open, fresh, poll };
}

export const dated = (id, date) => item(id, `<title>${id}</title><pubDate>${new Date(date).toISOString()}</pubDate>`);
export const older = (href) => `<atom:link rel="next" href="${href}"/>`;
export const until = (condition) => vi.waitUntil(condition, { timeout: 30_000, interval: 5 });
export const next = (source, name) => new Promise((resolve) => source.once(name, resolve));

/** A promise with its resolver, to hold a server or an adapter at a chosen moment. */
export function gate() {
  let open;
  const opened = new Promise((resolve) => {
    open = resolve;
  });
  return { open, opened };
}

/** Sets the clock that `Date` reads; timers stay real. */
export function setClock(time) {
  vi.useFakeTimers({ toFake: ['Date'], now: new Date(time) });
  onTestFinished(() => vi.useRealTimers());
}
