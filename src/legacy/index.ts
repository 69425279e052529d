// State that was made by an earlier release or by another program.
import type { Scheme } from '../dedupe/scheme.js';
import { decodeFormats, type FeedState } from '../dedupe/state.js';
import { connectScheme, IMPORTED } from './imported.js';
import { decodeRss1, RSS1_SCHEMES } from './rss1.js';
import { decodeRss2 } from './rss2.js';

const SCHEMES: Readonly<Record<string, Scheme>> = { ...RSS1_SCHEMES, [IMPORTED]: connectScheme };

/** The scheme of a state's foreign entries, if it has any. */
export const schemeOf = ({ scheme }: FeedState): Scheme | undefined => (scheme ? SCHEMES[scheme] : undefined);

/** Opens stored state of any format. Throws a `store` error if it is damaged or from a later release. */
export const decodeState = (stored: string, url: string): FeedState =>
  decodeFormats(stored, url, { rss1: decodeRss1, rss2: decodeRss2 });
