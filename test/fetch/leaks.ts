import { inspect } from 'node:util';
import { onTestFinished } from 'vitest';
import { createRssSource } from '../../src/index.js';

/** A secret that `leaks` knows, and that names the place where it was planted. */
export const planted = (place) => `Pl4nted${place}9x7q`;

const show = (value) =>
  inspect(value, { depth: null, showHidden: true, maxArrayLength: null, maxStringLength: null, breakLength: Infinity });

/** Each place in `values` where a planted secret shows, plainly or in base64. */
export function leaks(values) {
  return values.flatMap((value) => {
    const text = typeof value === 'string' ? value : show(value);
    const decoded = (text.match(/[A-Za-z\d+/]{16,}/g) ?? []).map((word) =>
      Buffer.from(word, 'base64').toString('latin1'),
    );
    return [text, ...decoded].flatMap((form) => form.match(/.{0,80}Pl4nted.{0,30}/gi) ?? []);
  });
}

/** A source for the running test. `shown` gathers all that it logs and emits, debug lines included. */
export function watchedSource(config) {
  const shown = [];
  const keep = (line) => shown.push(line);
  const source = createRssSource({ ...config, logger: { debug: keep, info: keep, warn: keep, error: keep } });
  onTestFinished(() => source.stop());
  const events = 'item poll feedError deliveryError warning skipped gap commit assignment health error';
  for (const event of events.split(' ')) source.on(event, (...args) => keep({ [event]: args }));
  source.on('document', (document) => keep({ document: { ...document, body: Buffer.from(document.body).toString() } }));
  return { source, shown };
}
