// Usage: watch-import.mjs import|require SPECIFIER. Prints what loading it set in motion.
import { createHook } from 'node:async_hooks';
import { createRequire } from 'node:module';

const [how, specifier] = process.argv.slice(2);
const effects = new Set();

// Node makes its resolver and its standard streams on first mention. They hold nothing open.
await import('node:dns');
await import('node:process');

// What Node's own module loader needs to read files.
const LOADER = /^(PROMISE|FSREQ|FILEHANDLE|Microtask|TickObject)/;
const hook = createHook({ init: (_id, type) => LOADER.test(type) || effects.add(type) }).enable();
const { dlopen } = process;
process.dlopen = (...args) => {
  effects.add('addon');
  return dlopen(...args);
};
process.on('newListener', (event) => effects.add(`listener for ${String(event)}`));

if (how === 'import') await import(specifier);
else createRequire(import.meta.url)(specifier);

hook.disable();
console.log(JSON.stringify([...effects]));
