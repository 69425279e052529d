import { json } from 'node:stream/consumers';
import { serve } from '../support/feeds.js';

/**
 * The Schema Registry's calls to register a schema and to read it back. `answers` replaces the reply for a subject. A
 * wrong login is repeated in its refusal.
 */
export async function serveRegistry(login) {
  const [subjects, schemas, answers] = [[], [], {}];
  const reply = (status, body) => ({
    status,
    headers: { 'content-type': 'application/json' },
    body: JSON.stringify(body),
  });
  const site = await serve({
    '*': async (request) => {
      const basic = request.headers.authorization?.slice('Basic '.length) ?? '';
      const given = Buffer.from(basic, 'base64').toString();
      if (login && given !== login) return reply(401, { error_code: 401, message: `Not ${given} (${basic})` });
      const [, id] = /^\/schemas\/ids\/(\d+)/.exec(request.url) ?? [];
      if (id) return reply(200, schemas[id - 1]);
      const [, subject] = /^\/subjects\/(.+)\/versions/.exec(request.url) ?? [];
      if (!subject) return reply(200, subjects);
      const [status, body] = (await answers[subject]?.()) ?? [];
      if (status) return reply(status, body);
      subjects.push(subject);
      return reply(200, { id: schemas.push(await json(request)) });
    },
  });
  return { url: site.origin, requests: site.requests, subjects, schemas, answers };
}
