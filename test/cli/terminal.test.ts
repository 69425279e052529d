import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Terminal } from '../../src/cli/terminal.js';
import { runs } from '../support/runs.js';

function printed(columns, print) {
  let text = '';
  const output = { isTTY: columns !== undefined, columns, write: (more) => (text += more) };
  print(new Terminal(output, output));
  return text.trimEnd().split('\n');
}

function column(urls, width) {
  const rows = urls.map((url) => [url]);
  return printed(width, (terminal) => terminal.table(['URL'], rows)).slice(1);
}

test('a cut URL keeps the part that tells it from the others', () => {
  const urls = [
    'https://www.youtube.com/feeds/videos.xml?channel_id=UCa1b2c3d4e5f6g7h8i9j0',
    'https://www.youtube.com/feeds/videos.xml?channel_id=UCz9y8x7w6v5u4t3s2r1q0',
    'https://news.example.org/a/very/long/way/to/sport/and/on/to/the/very/same/feed.xml',
    'https://news.example.org/a/very/long/way/to/world/and/on/to/the/very/same/feed.xml',
    'https://a.test/feed',
  ];
  expect(column(urls, 40)).toEqual([
    expect.stringMatching(/^www\.youtu.*UCa1b2/),
    expect.stringMatching(/^www\.youtu.*UCz9y8/),
    expect.stringMatching(/^news\.exa.*sport.*feed\.xml$/),
    expect.stringMatching(/^news\.exa.*world.*feed\.xml$/),
    'https://a.test/feed',
  ]);
  expect(column(urls, undefined)).toEqual(urls);
});

test('URLs that differ in a few places stay different', () => {
  const url = fc
    .array(fc.constantFrom('a', 'b', '12', ''), { minLength: 4, maxLength: 4 })
    .map((parts) => `https://${parts.join('/what-all-of-them-share/')}`);
  const property = fc.property(fc.uniqueArray(url, { minLength: 1, maxLength: 30 }), (urls) => {
    const lines = column(urls, 40);
    expect(new Set(lines).size).toBe(urls.length);
    expect(lines.filter((line) => line.length > 40)).toEqual([]);
  });
  fc.assert(property, { seed: 16, numRuns: runs(100) });
});

test('text wraps at words in a terminal, and names commands', () => {
  const print = (terminal) => {
    terminal.line('Cannot read https://a.test/a/long/way/to/feed.xml at all; try resume(feed) later');
    terminal.fields({ Error: 'start the feed anew with resetFeed()' });
    terminal.note('All feeds are paused, until resume() is called');
  };
  expect(printed(30, print)).toEqual([
    ...['Cannot read', '  https://a.test/a/long/way/to/feed.xml', '  at all; try "feeds resume', '  <feed>" later'],
    ...['Error  start the feed anew', '       with "feeds reset', '       <feed>"'],
    ...['All feeds are paused, until', '  "feeds resume" is called'],
  ]);
  expect(printed(undefined, print)).toHaveLength(3);
});
