import { generateOpml, type Opml } from 'feedsmith';
import { z } from 'zod';
import { exportedSchema, feedKey, feedSchema, problemsOf, refuse, urlSchema } from '../config/entry-points.js';
import type { FeedInput, ParamOptions } from '../index.js';
import type { ExportedFeed } from '../types/fleet.js';

/** How {@link toOpml} writes. The two lists of parameters are the source's, and decide what is secret. */
export interface ToOpmlOptions extends ParamOptions {
  /** @defaultValue `'Feeds'` */
  title?: string;
}

const EXPORTED = ['paused', 'inline'] as const;
type Outline = Opml.Outline<Date, typeof EXPORTED>;

const optionsSchema = feedSchema
  .pick({ publicParams: true, secretParams: true })
  .extend({ title: z.string().optional() });
const entrySchema = exportedSchema.extend(
  feedSchema.pick({ url: true, publicUrl: true, id: true, labels: true }).shape,
);
const feedsSchema = z.array(z.union([urlSchema, entrySchema]));
/** Readers show few levels, and feedsmith reads no more than a hundred. */
const MOST_LEVELS = 20;

/** On one line, and less the characters that XML forbids. */
const plain = (text: string) => text.replace(/[\s\p{Cc}\p{Cs}\ufffe\uffff]+/gu, ' ').trim();

/** `News/Europe` is a folder in a folder. `News / Views` is one name, or its spaces would be lost. */
function foldersOf(label: string): string[] {
  const names = label.split('/');
  if (names.length <= MOST_LEVELS && names.every((name) => name && name === name.trim())) return names;
  return label ? [label] : [];
}

/**
 * Writes feeds for a feed reader, the label `folder` as their folders. It writes no other option and no secret, so the
 * URL of a private feed is not complete. An exported feed's `paused` and `inline` become attributes.
 */
export function toOpml(feeds: readonly (FeedInput | ExportedFeed)[], options: ToOpmlOptions = {}): string {
  refuse([...problemsOf(feedsSchema, feeds, ['feeds']), ...problemsOf(optionsSchema, options, ['options'])]);
  const top: Outline[] = [];
  const folders = new Map<string, Outline[]>();
  for (const input of feeds) {
    const { id, paused, inline, ...feed }: ExportedFeed = typeof input === 'string' ? { url: input } : input;
    let [outlines, path] = [top, ''];
    for (const text of foldersOf(plain(feed.labels?.folder ?? ''))) {
      path += `\n${text}`;
      const inside = folders.get(path) ?? [];
      if (inside.length === 0) outlines.push({ text, outlines: inside });
      folders.set(path, inside);
      outlines = inside;
    }
    const xmlUrl = feedKey(feed, options);
    outlines.push({
      text: plain(id ?? '') || xmlUrl,
      type: 'rss',
      xmlUrl,
      paused: paused ? 'true' : undefined,
      inline: inline && plain(inline.join(' ')),
    });
  }

  // feedsmith writes no empty list, so a lone nameless entry is taken out again.
  const head = { title: plain(options.title ?? 'Feeds') };
  const xml = generateOpml(
    { head, body: { outlines: top.length > 0 ? top : [{ type: 'none' }] } },
    { extraOutlineAttributes: EXPORTED },
  );
  return xml
    .replace(/\s*<outline type="none"\/>/, '')
    .replace(/\p{Bidi_Control}/gu, (control) => `&#${control.charCodeAt(0)};`);
}
