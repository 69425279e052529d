import { joinAuthors } from '../item.js';
import { absolute } from '../links.js';
import type { Outline } from '../outline.js';
import type { Element } from './element.js';
import { authorsIn, Fields, names, prose, text } from './fields.js';

const PERIOD = names('sy:updateperiod');
const FREQUENCY = names('sy:updatefrequency');
const TTL = names('ttl');
const TITLES = names('title', 'atom:title', 'dc:title');
const EDITORS = names('itunes:author', 'managingeditor');
const LANGUAGES = names('language', 'dc:language');

const MINUTE_MS = 60_000;
const PERIOD_MINUTES = new Map([
  ['hourly', 60],
  ['daily', 24 * 60],
  ['weekly', 7 * 24 * 60],
  ['monthly', 30 * 24 * 60],
  ['yearly', 365 * 24 * 60],
]);

function positive(element: Element): number | undefined {
  const value = Number(element.text());
  return value > 0 && Number.isFinite(value) ? value : undefined;
}

function ttlMsOf(fields: Fields): number | undefined {
  const period = fields.first(PERIOD, (each) => PERIOD_MINUTES.get(each.text().toLowerCase()));
  const minutes = fields.first(TTL, positive) ?? (period && period / (fields.first(FREQUENCY, positive) ?? 1));
  return minutes && Math.round(minutes * MINUTE_MS);
}

/** What an RSS `channel` or an Atom `feed` says of itself. */
export function readChannel(channel: Element): Omit<Outline, 'type' | 'items'> {
  const fields = new Fields(channel.children);
  const older = fields.link('prev-archive') ?? fields.link('next');
  return {
    title: fields.first(TITLES, prose),
    author: joinAuthors(authorsIn(fields)) ?? fields.first(EDITORS, text),
    language: fields.first(LANGUAGES, text) ?? channel.attribute('xml:lang'),
    olderPage: older && absolute(older),
    ttlMs: ttlMsOf(fields),
  };
}
