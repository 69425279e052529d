// The state format of 0.2.0. It differs from `rss3` only in that the entries of present items lack their last 12 bytes.
import { PRESENT_EXTRA_BYTES, sizeAt } from '../dedupe/entry.js';
import { decodeParts, type FormatDecoder } from '../dedupe/state.js';
import { viewOf } from '../runtime/bytes.js';

const NOTHING = Buffer.alloc(PRESENT_EXTRA_BYTES);

export const decodeRss2: FormatDecoder = (body, sum, url) => {
  const state = decodeParts(body, sum, url);
  if (!state) return undefined;
  const bytes = Buffer.from(state.present, 'base64');
  const view = viewOf(bytes);
  const parts: Buffer[] = [];
  for (let at = 0; at < bytes.length; at += sizeAt(view, at))
    parts.push(bytes.subarray(at, at + sizeAt(view, at)), NOTHING);
  return { ...state, present: Buffer.concat(parts).toString('base64') };
};
