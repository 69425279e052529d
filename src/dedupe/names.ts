// An id or link that a person gives, in the digests by which the state knows items. So no such text is ever stored.
import { createRedact } from '../config/secrets.js';
import { bitsOf, digest, ID_BITS } from './digest.js';
import type { Item } from './item.js';
import { type Digests, linkDigestOf } from './item-digests.js';
import { formsOf } from './link-keys.js';
import { canonical, withoutSession } from './urls.js';

/** An item has this name if one of its `namesOf` is among these digests. */
export type ItemName = number[];

const idDigestOf = (id: string) => bitsOf(digest(canonical(id)), ID_BITS);
const withoutUrlSecrets = createRedact([]);

export function nameOf(idOrLink: string): ItemName {
  const text = idOrLink.trim();
  const url = /^https?:/i.test(text) ? URL.parse(text) : null;
  // The state has a link as the feed wrote it, which may be relative, but with secrets masked.
  const written = url ? [url.href, withoutUrlSecrets(text), url.pathname + url.search + url.hash] : [];
  // One that was copied from a browser or a mail may have gained a tracking parameter or a slash.
  const forms = new Set([text, ...written].flatMap((form) => [form, ...(formsOf(form) ?? [])]));
  return [...forms].flatMap((form) => [idDigestOf(form), linkDigestOf(withoutSession(canonical(form)))]);
}

/** Of a remembered item, or of one that was read: then also the id and link that its record has. */
export function namesOf({ id, link }: Digests, detail?: Item['detail']): number[] {
  const value = detail?.payload.value;
  const shown = value ? [value.id, value.link, ...(formsOf(value.link) ?? [])] : [];
  return [id, link, ...shown.filter(Boolean).map(idDigestOf)].filter(Boolean);
}
