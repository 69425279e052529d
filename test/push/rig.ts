// A source with its callbacks on loopback, and a hub that a test scripts. test/push/real-hub.test.ts has a real one.
import { createHmac, randomUUID } from 'node:crypto';
import { text } from 'node:stream/consumers';
import { rig, until } from '../core/rig.js';
import { feedOf, serve } from '../support/feeds.js';

export const SECRET = 'a secret of the lighthouse';
export const HOUR = 3_600_000;

export const names = (hub, self?) =>
  `<atom:link rel="hub" href="${hub}"/>${self ? `<atom:link rel="self" href="${self}"/>` : ''}`;

export const signed = (secret, body, algorithm = 'sha256') => ({
  'x-hub-signature': `${algorithm}=${createHmac(algorithm, secret).update(body).digest('hex')}`,
});

/** The subscriber knows of a verification before the hub has read its answer. */
let verifying = 0;

/** By default it answers 202 and then verifies. `hub.answer` may be replaced. */
export async function scriptedHub() {
  const hub = {
    url: '',
    leaseSeconds: 86_400,
    /** The forms that it was sent, less `hub.` in their names. */
    requests: [],
    /** Those that the subscriber has confirmed. */
    verified: [],
    modes: () => hub.requests.map(({ mode }) => mode),
    answer(form) {
      void hub.verify(form).catch(() => {});
      return { status: 202 };
    },
    async verify(form, changes = {}) {
      const fields = {
        challenge: randomUUID(),
        lease_seconds: hub.leaseSeconds,
        mode: form.mode,
        topic: form.topic,
        ...changes,
      };
      const query = new URLSearchParams(Object.entries(fields).map(([name, value]) => [`hub.${name}`, String(value)]));
      verifying++;
      try {
        const response = await fetch(`${form.callback}?${query}`);
        if ((await response.text()) === fields.challenge && response.ok) hub.verified.push(form);
        return response;
      } finally {
        verifying--;
      }
    },
    /** Gives the status. */
    async ping({
      form = hub.requests.findLast(({ secret }) => secret),
      body = 'news',
      headers = signed(form.secret, body),
    } = {}) {
      const response = await fetch(form.callback, { method: 'POST', body, headers });
      await response.arrayBuffer();
      return response.status;
    },
    server: await serve({
      async '/hub'(request) {
        if (request.method !== 'POST' || request.headers['content-type'] !== 'application/x-www-form-urlencoded')
          return { status: 400 };
        const fields = [...new URLSearchParams(await text(request))];
        const form = Object.fromEntries(fields.map(([name, value]) => [name.replace('hub.', ''), value]));
        hub.requests.push(form);
        return hub.answer(form);
      },
    }),
  };
  hub.url = hub.server.url('/hub');
  return hub;
}

/** The feed has the item `a` and names the hub. It is polled once an hour, so that other fetches are a ping's. */
export async function pushRig(shared = {}) {
  const hub = await scriptedHub();
  let source;
  const front = await serve({ '*': (request, response) => void source.pushHandler(request, response) });
  const push = { url: front.url('/websub'), secret: SECRET };
  const site = await rig({}, { push, pollIntervalMs: HOUR, ...shared });
  const pings = [];
  const publish = (ids) => {
    site.routes['/feed'] = feedOf(ids, names(hub.url, site.url()));
  };
  publish('a');
  const status = () => source.status().feeds[0].push;
  const polled = (count) => until(() => site.events.poll.length >= count);
  const reaches = (state) => until(() => status()?.state === state && verifying === 0);

  /** Starts a source in place of the last, and waits for its first poll. */
  async function start(config = {}) {
    await source?.stop();
    const before = site.events.poll.length;
    source = site.open(config).on('ping', ({ outcome }) => pings.push(outcome));
    await source.start();
    await polled(before + 1);
    return source;
  }

  async function subscribe(config = {}) {
    await start(config);
    await reaches('active');
    return source;
  }

  return { ...site, hub, front, push, pings, publish, status, polled, reaches, start, subscribe };
}
