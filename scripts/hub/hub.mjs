// A real WebSub hub for tests and benchmarks: Flask-WebSub, installed once from PyPI into .cache/.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { copyFileSync, existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { attempt, root, say } from '../setup/commands.mjs';

const requirements = join(root, 'scripts/hub/requirements.txt');
const packages = join(root, '.cache/hub');
const installed = join(packages, 'requirements.txt');

/** Returns what is still missing. */
export function installHub() {
  if (existsSync(installed) && readFileSync(installed).equals(readFileSync(requirements))) return [];
  say('installing Flask-WebSub from PyPI');
  const args = ['-m', 'pip', 'install', '--upgrade', '--target', packages, '-r', requirements];
  if (!attempt('python3', args)) return [{ what: 'Flask-WebSub', command: `python3 ${args.join(' ')}` }];
  copyFileSync(requirements, installed);
  return [];
}

/** The hub denies a topic with `denied` in its URL. It fetches the topic itself, and needs its `Link` header. */
export async function startHub({ leaseSeconds = 3600, signature = 'sha256' } = {}) {
  const config = {
    HUB_DEFAULT_LEASE_SECONDS: leaseSeconds,
    HUB_MAX_LEASE_SECONDS: leaseSeconds,
    SIGNATURE_ALGORITHM: signature,
  };
  const child = spawn('python3', [join(root, 'scripts/hub/hub.py'), JSON.stringify(config)], {
    env: { ...process.env, PYTHONPATH: packages, no_proxy: '*', C_FORCE_ROOT: '1' },
  });
  let errors = '';
  child.stderr.on('data', (chunk) => {
    errors = (errors + chunk).slice(-10_000);
  });
  const closed = once(child, 'close');
  const ended = closed.then(() => Promise.reject(new Error(`The hub has ended; run npm run setup\n${errors}`)));
  const [port] = await Promise.race([once(child.stdout, 'data'), ended]);
  const origin = `http://127.0.0.1:${Number(port)}`;
  const url = `${origin}/hub`;
  return {
    url,
    /** The headers with which a feed names this hub. */
    headersFor: (topic) => ({ link: `<${url}>; rel="hub", <${topic}>; rel="self"` }),
    async publish(topic) {
      const body = new URLSearchParams({ 'hub.mode': 'publish', 'hub.topic': topic });
      await (await fetch(url, { method: 'POST', body })).text();
    },
    /** The callbacks whose leases have not run out. */
    callbacksOf: async (topic) => (await fetch(`${origin}/callbacks?${new URLSearchParams({ topic })}`)).json(),
    async stop() {
      child.stdin.end();
      await closed;
    },
  };
}
