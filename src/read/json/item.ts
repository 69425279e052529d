import { parseJsonFeed } from 'feedsmith';
import { type Draft, flawed, type Prose } from '../item.js';
import { LIMITS, pastLimit } from '../limits.js';
import type { ReadOptions } from '../types.js';
import { scanObject } from './scanner.js';

const VERSION = 'https://jsonfeed.org/version/1.1';

/** feedsmith's reading of the given members of a feed. It refuses a feed with nothing in it, hence the description. */
export const readMembers = (members: object) => parseJsonFeed({ version: VERSION, description: '-', ...members });

export function namesOf(authors: { name?: string; url?: string }[] = []): string[] {
  return authors.flatMap(({ name, url }) => name ?? url ?? []);
}

/** A number as it is written: as a double, a 64-bit id would lose its last digits and pass for its neighbour's. */
function writtenId(text: string): string | undefined {
  const steps = scanObject(text, 0);
  let step = steps.next();
  while (!step.done) step = steps.next();
  const span = step.value.members.get('id');
  return span && Buffer.from(text.slice(span.start, span.end)).toString();
}

function parsed(text: string): Record<string, unknown> | undefined {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** Undoes what templates and Python get wrong: a line break or `\'` in a string, a comma at the end of a list, `NaN`. */
function repaired(text: string): string {
  return text.replace(/"[^"\\]*(?:\\.[^"\\]*)*"?|,(?=\s*[\]}])|NaN|-?Infinity/gs, (token) => {
    if (!token.startsWith('"')) return token === ',' ? '' : 'null';
    return token
      .replace(/\\./gs, (pair) => (pair === "\\'" ? "'" : pair))
      .replace(/\p{Cc}+/gu, (controls) => JSON.stringify(controls).slice(1, -1));
  });
}

function checkDepth(value: unknown, depth: number): void {
  if (typeof value !== 'object' || value === null) return;
  if (depth > LIMITS.depth) throw pastLimit('levels of nesting', LIMITS.depth);
  for (const inner of Object.values(value)) checkDepth(inner, depth + 1);
}

export function draftOf(bytes: Buffer, { baseUrl: base, namespaces }: ReadOptions): Draft {
  const text = bytes.toString();
  if (!text.startsWith('{')) return flawed('The item is not a JSON object');
  const json = parsed(text) ?? (text.length <= LIMITS.repairedJsonLength ? parsed(repaired(text)) : undefined);
  if (!json) return flawed('The item is not valid JSON');
  checkDepth(json, 1);
  const item = readMembers({ items: [json] }).items?.[0] ?? {};
  const reference = (href: string | undefined) => (href ? { href, base } : undefined);
  const prose = (value: string | undefined, type: Prose['type']) => (value === undefined ? value : { value, type });
  const extensions = namespaces ? Object.entries(json).filter(([key]) => /^_[a-z]/i.test(key)) : [];
  return {
    title: prose(item.title, 'loose'),
    id: typeof json.id === 'number' ? writtenId(bytes.toString('latin1')) : item.id,
    link: reference(item.url ?? item.external_url),
    description: prose(item.summary ?? (typeof json.summary === 'string' ? '' : undefined), 'text'),
    fullContent: prose(item.content_html, 'html') ?? prose(item.content_text, 'text'),
    languages: item.language ? [item.language] : [],
    image: reference(item.image),
    authors: namesOf(item.authors),
    updated: item.date_modified ? [item.date_modified] : [],
    published: item.date_published ? [item.date_published] : [],
    categories: item.tags ?? [],
    enclosures: (item.attachments ?? []).flatMap(({ url, mime_type, size_in_bytes }) =>
      url ? { href: url, base, type: mime_type, length: size_in_bytes } : [],
    ),
    namespaces: extensions.length > 0 ? Object.fromEntries(extensions) : undefined,
  };
}
