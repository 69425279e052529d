// Releases up to 0.2.0 stored the tokens of a URL in the list, both in entries and in keys.
import { type ParamRules, withoutSecrets } from '../config/secrets.js';
import type { ListEntry } from './entry.js';
import { type Draft, FEED, PAUSE, REQUEST } from './records.js';

const masked = (url: string, params: ParamRules | undefined) =>
  /^https?:/i.test(url) && URL.parse(url) ? withoutSecrets(url, params) : url;

function move(draft: Draft, from: string, to: string, value = draft.get<object>(from)): void {
  if (!value) return;
  if (draft.text(to) === undefined) draft.set(to, value);
  draft.set(from, null);
}

/**
 * Moves a feed's entry, pause and requests to its masked key. An entry that is the only copy of its URL keeps that URL
 * until a process is given the feed, since nobody could poll it otherwise.
 */
export function maskEntry(draft: Draft, key: string, paramsOf: (entry: ListEntry) => ParamRules | undefined): void {
  const entry = draft.get<ListEntry>(FEED + key);
  if (!entry?.feed || entry.feed.publicUrl !== undefined) return;
  const { id, url = key } = entry.feed;
  const shown = masked(String(url), paramsOf(entry));
  if (shown === url || !shown.includes('***')) return;

  const isOnlyCopy = !entry.config && !entry.droppedAt && !entry.inline?.includes('url');
  const newKey = id === undefined ? shown : key;
  if (isOnlyCopy && newKey === key) return;
  const next: ListEntry = { ...entry, feed: { ...entry.feed, url: isOnlyCopy ? url : id && shown } };
  if (!isOnlyCopy && !entry.droppedAt) next.inline = [...new Set(entry.inline).add('url')].sort();
  if (newKey === key) {
    draft.set(FEED + key, next);
    return;
  }
  move(draft, FEED + key, FEED + newKey, next);
  move(draft, PAUSE + key, PAUSE + newKey);
  for (const request of draft.keys(REQUEST)) {
    const prefix = request.slice(0, request.indexOf('/') + 1);
    if (request === prefix + key) move(draft, REQUEST + request, REQUEST + prefix + newKey);
  }
}
