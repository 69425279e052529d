// Takes the secrets that a publisher echoes out of what was read from a document.
import { constants, gunzipSync } from 'node:zlib';
import type { Feed } from './feed.js';
import { DEFAULT_MAX_BYTES } from './http.js';
import type { Redact, Secrets } from './secrets.js';

/** What masking needs to know of the reply that brought a document. */
export interface SentSecrets {
  /** The feed's secrets and those that went out with its requests, such as what a function or a proxy supplied. */
  readonly secrets?: Secrets;
}

/** An item with the secrets that it echoes taken out. */
export interface MaskedItem<Item> {
  /** Always masked. Keys and log lines are made from it. */
  identity: Item;
  /** What the record gets. */
  shown: Item;
  /** Whether anything in the fields of `shown` was masked. */
  masked: boolean;
}

/** The reader's own words and dates. A password such as `2026` must not break them. */
const GENERATED = /^(?:html|text|\d{4}-\d\d-\d\dT[\d:.]+Z)$/;

/** Copies only what changes, so a value with no secret comes back itself. In `namespaces` the keys are text too. */
function maskStrings<T>(value: T, mask: Redact, keysToo = false): T {
  if (typeof value === 'string') return GENERATED.test(value) ? value : (mask(value) as T);
  if (typeof value !== 'object' || value === null) return value;
  const isList = Array.isArray(value);
  let changed = false;
  const entries = Object.entries(value).map(([key, part]: [string, unknown]) => {
    // No record shows an item's `markup`, and it holds the head of the whole document.
    if (key === 'markup' && !keysToo) return [key, part] as const;
    const name = keysToo && !isList ? mask(key) : key;
    const masked = maskStrings(part, mask, keysToo || key === 'namespaces');
    changed ||= name !== key || !Object.is(masked, part);
    return [name, masked] as const;
  });
  if (!changed) return value;
  return (isList ? entries.map(([, part]) => part) : Object.fromEntries(entries)) as T;
}

export function maskItem<Item extends { fields: object }>(
  read: Item,
  feed: Feed,
  reply: SentSecrets,
): MaskedItem<Item> {
  const secrets = reply.secrets ?? feed.secrets;
  if (secrets.isEmpty) return { identity: read, shown: read, masked: false };
  const identity = maskStrings(read, (text) => secrets.mask(text));
  const keeps = identity !== read && feed.settings.echoedSecrets === 'keep';
  const shown = keeps ? maskStrings(read, (text) => secrets.maskInternal(text)) : identity;
  return { identity, shown, masked: shown.fields !== read.fields };
}

/** What digests are made from: `masked`, so that a new password makes no item look edited, but with a path's tokens. */
export function maskForDigests<T>(value: T, masked: T, feed: Feed, reply: SentSecrets): T {
  const secrets = reply.secrets ?? feed.secrets;
  return secrets.hasDigested ? maskStrings(value, (text) => secrets.maskForDigests(text)) : masked;
}

/** For the feed's own title and link, which `echoedSecrets: 'keep'` does not cover. */
export function maskText(text: string, feed: Feed, reply: SentSecrets): string {
  return (reply.secrets ?? feed.secrets).mask(text);
}

/** A gzip file's contents, as far as they go. Nothing if they cannot be searched. */
function unpacked(file: Buffer, maxBytes = DEFAULT_MAX_BYTES): Buffer | undefined {
  try {
    return gunzipSync(file, { maxOutputLength: Math.ceil(maxBytes), finishFlush: constants.Z_SYNC_FLUSH });
  } catch {
    return undefined;
  }
}

/** An encoding in which ASCII can be found and every other byte comes back as it was. */
function unitsOf([first, second]: Buffer): 'latin1' | 'utf16le' | 'utf16be' {
  if (first === 0 || (first === 0xfe && second === 0xff)) return 'utf16be';
  return second === 0 || (first === 0xff && second === 0xfe) ? 'utf16le' : 'latin1';
}

/** For the `document` event and a transform's pages. All but the secrets stays as served; a gzip file that holds one is given unpacked. */
export function maskBody(body: Buffer, feed: Feed, reply: SentSecrets, how: 'mask' | 'maskInternal' = 'mask'): Buffer {
  const secrets = reply.secrets ?? feed.secrets;
  if (secrets.isEmpty) return body;
  const plain = body[0] === 0x1f && body[1] === 0x8b ? unpacked(body, feed.http.maxBytes) : body;
  if (!plain) return Buffer.alloc(0);
  const encoding = unitsOf(plain);
  const bytes = encoding === 'utf16be' ? Buffer.from(plain.subarray(0, plain.length & ~1)).swap16() : plain;
  const readAs = encoding === 'latin1' ? 'latin1' : 'utf16le';
  const text = bytes.toString(readAs);
  const masked = secrets[how](text);
  if (masked === text) return body;
  return encoding === 'utf16be' ? Buffer.from(masked, readAs).swap16() : Buffer.from(masked, readAs);
}

/** For messages about a document, which may quote it. */
export function redactFor(feed: Feed, reply: SentSecrets): Redact {
  return (reply.secrets ?? feed.secrets).redact;
}
