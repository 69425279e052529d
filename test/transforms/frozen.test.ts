import { spawn } from 'node:child_process';
import { on } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { root } from '../support/commands.js';

const LIMIT_MS = 600;

/** Runs one transform on an ordinary item without a break. It answers each message with the results that it has had. */
const HOST = `
  import { fromSpec } from './src/transform/builtin/index.ts';
  import { LIMITS } from './src/transform/builtin/limits.ts';
  const content = '<p>The <a href="https://a.example/">harbour</a> and its <b>ferries</b>, on time.</p>'.repeat(500) + 'Embargoed';
  const record = { topic: 'public', headers: {}, value: { feed: {}, title: '', link: 'https://a.example/a' } };
  const spec = JSON.parse(process.argv[1]);
  if (spec !== 'fullArticle') record.value.content = content;
  const context = { signal: new AbortController().signal, fetch: async () => new Response(Buffer.from(content)) };
  const transform = fromSpec(spec);
  const run = async () => JSON.stringify(await transform(record, context));
  const results = new Set([await run()]);
  let asked = true;
  process.on('message', () => (asked = true));
  LIMITS.blockingMs = LIMITS.readingMs = ${LIMIT_MS};
  for (;;) {
    const answers = asked;
    asked = false;
    for (const end = Date.now() + 50; Date.now() < end; ) results.add(await run());
    if (answers) process.send(results.size);
    await new Promise(setImmediate);
  }
`;

test.concurrent.for([
  { drop: { pattern: 'embargo(ed)?' } },
  { route: { pattern: 'embargo(ed)?', topic: 'private' } },
  'safeHtml',
  'plainText',
  'fullArticle',
])('%j gives the same record in a process that is frozen for longer than its limit', async (spec, context) => {
  const args = ['--import', 'tsx', '--input-type=module', '-e', HOST, JSON.stringify(spec)];
  const child = spawn(process.execPath, args, { cwd: root, stdio: ['ignore', 'inherit', 'inherit', 'ipc'] });
  context.onTestFinished(() => void child.kill('SIGKILL'));
  const answers = on(child, 'message', { close: ['exit'] });
  await answers.next();
  for (let freezes = 0; freezes < 3; freezes++) {
    await sleep(20);
    child.kill('SIGSTOP');
    await sleep(LIMIT_MS * 1.5);
    child.kill('SIGCONT');
    child.send('results');
    expect((await answers.next()).value[0]).toBe(1);
  }
});
