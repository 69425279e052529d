// An offset store and a sink of your own: state in one JSON file, records as lines on stdout. Run it twice, and the
// second run prints only what is new.
//
//   node --import tsx examples/custom-store.ts offsets.json https://example.org/feed.xml
import { existsSync } from 'node:fs';
import { readFile, rename, writeFile } from 'node:fs/promises';
import { createRssSource, type OffsetStore, type RecordSink } from 'kafka-rss-source';

function createJsonOffsetStore(path: string): OffsetStore {
  // Only a missing file means "no state". Any other failure must reject, or every item would be sent again.
  const read = async () => new Map<string, string>(existsSync(path) ? JSON.parse(await readFile(path, 'utf8')) : []);
  return {
    async load(keys) {
      const wanted = new Set(keys);
      return new Map([...(await read())].filter(([key]) => wanted.has(key)));
    },
    // Calls never overlap, so no lock is needed. The rename replaces every value whole or not at all.
    async save(changes) {
      const states = await read();
      for (const [key, value] of changes) {
        if (value === null) states.delete(key);
        else states.set(key, value);
      }
      await writeFile(`${path}.new`, JSON.stringify([...states]), { flush: true });
      await rename(`${path}.new`, path);
    },
  };
}

const stdoutSink: RecordSink = {
  write: (records) =>
    new Promise((resolve, reject) => {
      const lines = records.map(({ value }) => `${JSON.stringify(value)}\n`).join('');
      process.stdout.write(lines, (error) => (error ? reject(error) : resolve()));
    }),
};

const [path = 'offsets.json', ...feeds] = process.argv.slice(2);
const source = createRssSource({ feeds, sink: stdoutSink, offsetStore: createJsonOffsetStore(path) });
source.on('feedError', (error) => {
  console.error(error.message);
  process.exitCode = 1;
});
try {
  await source.pollOnce();
} finally {
  await source.stop();
}
