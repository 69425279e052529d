import { mkdirSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { readTopic, sharedBrokers, uniqueName } from '../support/broker.js';
import { entryPoints, root, run, scratchFolder } from '../support/commands.js';
import { feedOf, serve } from '../support/feeds.js';
import { CLIENT, documented } from './projects.js';

const APP = `
  import { createRssSource } from 'kafka-rss-source';
  ${entryPoints.map((entry, i) => `export * as entry${i} from '${entry}';`).join('\n')}
  const source = createRssSource(JSON.parse(process.argv[2]));
  source.pollOnce().then(([{ emitted }]) => console.log(String(emitted))).then(() => source.stop());
`;

test('bundles made as the docs say deliver a large feed, with only the Kafka client beside them', async () => {
  const cwd = scratchFolder();
  const link = (name, target = join(root, 'node_modules', name)) => {
    mkdirSync(join(cwd, 'node_modules', name, '..'), { recursive: true });
    symlinkSync(target, join(cwd, 'node_modules', name));
  };
  writeFileSync(join(cwd, 'app.js'), APP);
  link('kafka-rss-source', root);
  link('.bin/esbuild');
  await run('sh', ['-ec', documented(/^npx esbuild /m)], { cwd });
  rmSync(join(cwd, 'node_modules'), { recursive: true });
  link(CLIENT);

  const server = await serve({ '/feed': feedOf(Array.from({ length: 5000 }, (_, n) => `${n}`.padEnd(400, '.'))) });
  for (const bundle of ['out/app.cjs', 'out/app.mjs']) {
    const name = uniqueName('bundled');
    const config = { name, topic: name, feeds: [server.url()], kafka: { brokers: sharedBrokers() } };
    expect((await run(process.execPath, [bundle, JSON.stringify(config)], { cwd })).stdout).toBe('5000\n');
    expect(await readTopic(sharedBrokers(), name)).toHaveLength(5000);
  }
});
