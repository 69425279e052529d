// A host application, copied beside an installed package. Usage: host.cjs CONFIG_JSON ENTRY_POINT...
const assert = require('node:assert');
const { createRssSource } = require('kafka-rss-source');
const { createMemoryOffsetStore, createMemorySink } = require('kafka-rss-source/testing');

async function main(config, entryPoints) {
  for (const entry of entryPoints) {
    const imported = await import(entry);
    assert(Object.keys(imported).length > 0, `${entry} exports nothing`);
    for (const name of Object.keys(imported)) assert.strictEqual(require(entry)[name], imported[name], name);
  }
  const adapters = config.kafka ? {} : { sink: createMemorySink(), offsetStore: createMemoryOffsetStore() };
  const source = createRssSource({ ...config, ...adapters });
  try {
    const [{ emitted }] = await source.pollOnce();
    return { emitted };
  } catch (error) {
    return { error: error.message };
  } finally {
    await source.stop();
  }
}

main(JSON.parse(process.argv[2]), process.argv.slice(3)).then((result) => console.log(JSON.stringify(result)));
