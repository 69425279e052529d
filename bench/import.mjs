// One measurement of the case `import`: `import.mjs PACKAGE_FOLDER import|create|poll FEED_URL` prints the CPU in ms.
import assert from 'node:assert/strict';

const [folder, last, url] = process.argv.slice(2);
const before = process.cpuUsage();
const { createRssSource } = await import(`${folder}/dist/index.js`);
if (last !== 'import') {
  const offsetStore = { load: async () => new Map(), save: async () => {} };
  const source = createRssSource({ feeds: [url], sink: { write: async () => {} }, offsetStore });
  if (last === 'poll') assert.equal((await source.pollOnce())[0].emitted, 10);
}
const { user, system } = process.cpuUsage(before);
console.log((user + system) / 1000);
process.exit();
