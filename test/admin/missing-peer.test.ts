import { join } from 'node:path';
import { build } from 'esbuild';
import { expect, test } from 'vitest';
import { sharedBrokers, uniqueName } from '../support/broker.js';
import { root, run, scratchFolder } from '../support/commands.js';

test('without @platformatic/kafka, the calls that need it say what to install and the others work', async () => {
  const contents = `
    import { diskUsage, purge } from './src/admin/index.ts';
    const kafka = ${JSON.stringify({ brokers: sharedBrokers() })};
    const refusal = diskUsage({ kafka }).catch(({ code, message }) => ({ code, message }));
    Promise.all([refusal, purge({ name: '${uniqueName()}', kafka })]).then((all) => console.log(JSON.stringify(all)));
  `;
  // The bundle lies where no package but the Kafka client can be found.
  const [cwd, client] = [scratchFolder(), '@confluentinc/kafka-javascript'];
  const path = join(root, 'node_modules', client, 'lib/index.js');
  await build({
    ...{ stdin: { contents, resolveDir: root }, outfile: join(cwd, 'host.cjs'), logLevel: 'error' },
    ...{ bundle: true, platform: 'node', format: 'cjs', alias: { [client]: path }, external: [path] },
  });
  const { stdout } = await run(process.execPath, ['host.cjs'], { cwd, env: { NODE_PATH: '' } });
  expect(JSON.parse(stdout)).toEqual([
    { code: 'config', message: expect.stringContaining('npm install @platformatic/kafka') },
    { deleted: [] },
  ]);
});
