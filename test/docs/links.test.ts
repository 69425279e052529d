import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { root } from '../support/commands.js';
import { FENCED, pages, textOf } from './pages.js';

const proseOf = (page) => textOf(page).replace(FENCED, '');

/** The anchors that GitHub gives a page's headings. */
const anchorsOf = (page) =>
  [...proseOf(page).matchAll(/^#+ (.+)$/gm)].map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\p{L}\p{N} _-]/gu, '')
      .replaceAll(' ', '-'),
  );

const relativeLinksOf = (page) =>
  [...proseOf(page).matchAll(/\]\(([^)\s]+)\)/g)].map(([, link]) => link).filter((link) => !/^[a-z]+:/.test(link));

function leadsSomewhere(page, link) {
  const [path, anchor] = link.split('#');
  const target = path ? join(dirname(page), path) : page;
  if (!existsSync(join(root, target))) return false;
  return !anchor || !target.endsWith('.md') || anchorsOf(target).includes(anchor);
}

test.each(pages)('every relative link in %s leads somewhere', (page) => {
  expect(relativeLinksOf(page).filter((link) => !leadsSomewhere(page, link))).toEqual([]);
});

test('the README links to every page of docs/', () => {
  const linked = relativeLinksOf('README.md').map((link) => join(link.split('#')[0]));
  expect(pages.filter((page) => page.startsWith('docs/') && !linked.includes(page))).toEqual([]);
});
