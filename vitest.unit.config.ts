// `npm run test:unit`: the tests that need no server program or addon, but for those of packaging and of huge inputs.
import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';

const built = (folder) => fileURLToPath(new URL(folder, import.meta.url));
const shared = { env: { PROPERTY_SHARE: '0.2' }, testTimeout: 60_000 };
/** They watch the calls of feedsmith, which takes the compiled source and a process of their own. */
const SPYING = 'test/read/{batches,fixes}.test.ts';

export default defineConfig({
  test: {
    maxWorkers: 4,
    projects: [
      { test: { ...shared, name: 'source', include: [SPYING] } },
      {
        // Node runs the built code itself and the files share it, which saves a third of the time.
        resolve: { alias: [{ find: /^(?:\.\.\/)+src\//, replacement: built('build/') }] },
        test: {
          ...shared,
          name: 'built',
          isolate: false,
          server: { deps: { external: [built('build/'), built('dist/')] } },
          exclude: [SPYING, 'test/dedupe/look-alikes.test.ts'],
          include: [
            'examples/unit-test.ts',
            'test/{core,dedupe,deliver,read}/*.test.ts',
            'test/cli/{check,config,terminal}.test.ts',
            'test/feeds/*.test.ts',
            'test/push/{handler,websub-rocks}.test.ts',
            'test/transform/stage.test.ts',
            'test/transforms/rules.test.ts',
            'test/connect/{config,identity,import,values}.test.ts',
            'test/consumer/{config,decode,offsets,replay}.test.ts',
            'test/docs/links.test.ts',
            'test/fetch/{body,connections,manners,options,redirects,reply-head,vectors}.test.ts',
            'test/ops/{alerts,archive,calendar,sla}.test.ts',
            'test/scripts/import-rules.test.ts',
            'test/stores/{conformance,copy,file}.test.ts',
          ],
        },
      },
    ],
  },
});
