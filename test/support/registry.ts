import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { afterAll, beforeAll } from 'vitest';
import { spawnRegistry } from '../../scripts/kafka/registry.mjs';
import { freePort } from './broker.js';
import { serve } from './feeds.js';
import { untilLogged } from './until-logged.js';

/**
 * Runs a real schema registry for the file's tests, and gives the function that puts a gateway in front of it. The
 * gateway checks the `login` and repeats a wrong one in its refusal. Its `answers` can delay or replace the reply for a
 * subject, and `refusesLookUps` forbids every GET.
 */
export function useRegistry() {
  let real;
  beforeAll(async () => {
    real = spawnRegistry(await freePort());
    await untilLogged(real.server, 'Listening on');
    await send('GET', '/subjects');
  });
  afterAll(() => real.server.kill('SIGKILL') && once(real.server, 'exit'));

  const reply = (status, body) => ({ status, headers: { 'content-type': 'application/json' }, body });
  const refusal = (status, message) => reply(status, JSON.stringify({ error_code: status, message }));

  async function send(method, path, data?) {
    const headers = { 'content-type': 'application/json' };
    const answer = await fetch(real.url + path, { method, headers, body: JSON.stringify(data) });
    if (!answer.ok) throw new Error(await answer.text());
    return answer.json();
  }

  return async function serveRegistry(login?) {
    const gateway = { answers: {}, subjects: [], refusesLookUps: false };
    const { origin, requests } = await serve({
      '*': async (request) => {
        const { method, url, headers } = request;
        const basic = headers.authorization?.slice('Basic '.length) ?? '';
        const given = Buffer.from(basic, 'base64').toString();
        if (login && given !== login) return refusal(401, `Not ${given} (${basic})`);
        if (gateway.refusesLookUps && method === 'GET') return refusal(403, 'Forbidden');
        const body = (await text(request)) || undefined;
        const subject = body && /^\/subjects\/(.+)\/versions/.exec(url)?.[1];
        const [status, instead] = (await gateway.answers[subject]?.()) ?? [];
        if (status) return reply(status, JSON.stringify(instead));
        const answer = await fetch(real.url + url, {
          method,
          body,
          headers: { 'content-type': headers['content-type'] },
        });
        if (subject && answer.ok) gateway.subjects.push(subject);
        return reply(answer.status, await answer.text());
      },
    });
    const latest = (topic) => send('GET', `/subjects/${topic}-value/versions/latest`);
    /** Registers a topic's schema. With `compatibility`, later versions must keep to that rule. */
    async function register(topic, info, compatibility?) {
      await send('POST', `/subjects/${topic}-value/versions`, info);
      if (compatibility) await send('PUT', `/config/${topic}-value`, { compatibility });
    }
    return Object.assign(gateway, { url: origin, requests, latest, register });
  };
}
