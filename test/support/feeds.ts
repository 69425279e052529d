import { once } from 'node:events';
import { createServer } from 'node:http';
import { onTestFinished } from 'vitest';

export const quiet = { warn() {}, error() {} };

export const item = (id, inner = `<title>${id}</title>`) =>
  `<item><guid isPermaLink="false">${id}</guid>${inner}</item>`;

export const rss = (inner) =>
  '<?xml version="1.0"?><rss version="2.0" xmlns:atom="http://www.w3.org/2005/Atom" ' +
  `xmlns:dc="http://purl.org/dc/elements/1.1/"><channel><title>Lighthouse</title>${inner}</channel></rss>`;

/** A feed of the given ids, newest first. */
export const feedOf = (ids, head = '') => rss(head + [...ids].map((id) => item(id)).join(''));

/**
 * A web server on loopback for the running test. `routes` maps a path, with or without its query, to a body, to
 * `{ status, headers, body }`, or to a function of request and response that returns one of those or answers itself.
 * Change `routes` at any time; `'*'` matches every other path.
 */
export async function serve(routes = {}) {
  const requests = [];
  const server = createServer(async (request, response) => {
    requests.push({ url: request.url, headers: request.headers });
    const route = routes[request.url] ?? routes[request.url.split('?')[0]] ?? routes['*'] ?? { status: 404 };
    const reply = typeof route === 'function' ? await route(request, response) : route;
    if (reply === undefined) return;
    const {
      status = 200,
      headers,
      body,
    } = typeof reply === 'string' || Buffer.isBuffer(reply) ? { body: reply } : reply;
    response.writeHead(status, { 'content-type': 'application/xml', ...headers }).end(body);
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => {
    server.closeAllConnections();
    server.close();
  });
  const origin = `http://127.0.0.1:${server.address().port}`;
  return { origin, routes, requests, url: (path = '/feed') => origin + path };
}
