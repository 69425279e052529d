// Serves the benchmark's feeds from one buffer of items, so that it takes little CPU from the contenders.
//   /<kind>/<items>/<feed>   kind `growing`: one new item a request, no validators; `still`: an ETag, then 304
import { createServer } from 'node:http';

const POOL = 40_000;
const WORDS = 'harbour tide pilot café vessel cargo weather signal anchor quay ferry crane channel lamp'.split(' ');

function itemOf(n) {
  const words = (count, salt) =>
    Array.from({ length: count }, (_, i) => WORDS[(n * salt + i * i) % WORDS.length]).join(' ');
  const html = `<p>${words(45, 3)} &amp; <a href="https://example.org/${n}">more</a></p><p>${words(45, 5)}</p>`;
  const escaped = html.replaceAll('&', '&amp;').replaceAll('<', '&lt;').replaceAll('>', '&gt;');
  return Buffer.from(`    <item>
      <title>${n}: ${words(6, 7)}</title>
      <link>https://example.org/posts/${n}</link>
      <guid isPermaLink="false">post-${n}</guid>
      <pubDate>${new Date(Date.UTC(2025, 0, 1) + n * 60_000).toUTCString()}</pubDate>
      <dc:creator>${words(2, 11)}</dc:creator>
      <category>${words(1, 13)}</category>
      <description>${n % 2 ? escaped : `<![CDATA[${html}]]>`}</description>
    </item>
`);
}

// Newest first: the items numbered below n begin at starts[n].
const items = Array.from({ length: POOL }, (_, n) => itemOf(n));
const pool = Buffer.concat(items.toReversed());
const starts = [pool.length];
for (const item of items) starts.push(starts.at(-1) - item.length);

const TAIL = Buffer.from('  </channel>\n</rss>\n');
const growth = new Map();
let served = 0;

const server = createServer((request, response) => {
  const [, kind, count, feed] = request.url.split('/');
  if (kind === 'still' && request.headers['if-none-match'] === '"1"') return response.writeHead(304).end();
  const grown = growth.get(request.url) ?? 0;
  if (kind === 'growing') growth.set(request.url, grown + 1);
  const oldest = ((Number(feed) * 7) % 10_000) + grown;
  const head = Buffer.from(`<?xml version="1.0" encoding="UTF-8"?>
<rss version="2.0" xmlns:dc="http://purl.org/dc/elements/1.1/">
  <channel>
    <title>Feed ${feed}</title>
    <link>https://example.org/</link>
    <description>Notes from the harbour</description>
    <lastBuildDate>${new Date(Date.UTC(2026, 0, 1) + served++ * 1000).toUTCString()}</lastBuildDate>
`);
  const body = [head, pool.subarray(starts[oldest + Number(count)], starts[oldest]), TAIL];
  response.writeHead(200, {
    'content-type': 'application/rss+xml; charset=utf-8',
    'content-length': body.reduce((sum, part) => sum + part.length, 0),
    ...(kind === 'still' && { etag: '"1"' }),
  });
  response.cork();
  for (const part of body) response.write(part);
  response.end();
});
server.keepAliveTimeout = 120_000;
server.listen(0, '127.0.0.1', () => process.send(`http://127.0.0.1:${server.address().port}`));
process.on('disconnect', () => process.exit());
