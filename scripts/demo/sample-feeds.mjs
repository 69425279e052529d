// One RSS, one Atom and one JSON feed, served on loopback.
import { once } from 'node:events';
import { createServer } from 'node:http';

const rssItem = (id, title, date) => `
  <item>
    <guid isPermaLink="false">${id}</guid>
    <title>${title}</title>
    <link>https://harbour.example/${id}</link>
    <pubDate>${date}</pubDate>
  </item>`;

const ATOM = `<feed xmlns="http://www.w3.org/2005/Atom">
  <title>Tide table releases</title>
  <author><name>Tide office</name></author>
  <entry>
    <id>urn:tides:2.1</id>
    <title>Version 2.1</title>
    <link href="https://tides.example/2.1"/>
    <summary>Adds storm surges.</summary>
    <updated>2025-03-03T16:30:00+01:00</updated>
  </entry>
</feed>`;

const JSON_FEED = JSON.stringify({
  version: 'https://jsonfeed.org/version/1.1',
  title: 'Weather notes',
  items: [{ id: 'fog', title: 'Fog until noon', url: 'https://weather.example/fog', content_text: 'Under 200 m.' }],
});

export async function serveSampleFeeds() {
  const news = [
    rssItem('ferry', 'Ferry &amp; bus times change', 'Tue, 04 Mar 2025 09:00:00 GMT'),
    rssItem('pier', 'North pier reopens', 'Mon, 03 Mar 2025 08:00:00 GMT'),
  ];
  const documents = {
    '/news.rss': () => `<rss version="2.0"><channel><title>Harbour news</title>${news.join('')}</channel></rss>`,
    '/releases.atom': () => ATOM,
    '/weather.json': () => JSON_FEED,
  };
  const server = createServer(({ url }, response) => {
    response.writeHead(url in documents ? 200 : 404).end(documents[url]?.());
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  return {
    urls: Object.keys(documents).map((path) => `http://127.0.0.1:${server.address().port}${path}`),
    publish: (id, title) => news.unshift(rssItem(id, title, new Date().toUTCString())),
    close: () => server.close(),
  };
}
