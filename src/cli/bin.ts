#!/usr/bin/env node
import { constants } from 'node:os';
import { asSourceError } from '../runtime/errors.js';
import { main } from './main.js';
import { Session } from './session.js';

const { argv, stdin, stdout, stderr, env } = process;
const stopping = new AbortController();
for (const signal of ['SIGINT', 'SIGTERM'] as const) {
  process.on(signal, () => {
    if (stopping.signal.aborted) process.exit(128 + constants.signals[signal]);
    stopping.abort();
  });
}
// A reader such as `head` may leave early, which must not end work that is under way.
for (const stream of [stdout, stderr]) {
  stream.on('error', (error: NodeJS.ErrnoException) => {
    if (error.code !== 'EPIPE') throw error;
  });
}

const io = { stdin, stdout, stderr, env, cwd: process.cwd(), signal: stopping.signal };
const session = new Session(io);

async function exit(code: number): Promise<void> {
  await Promise.all([stdout, stderr].map((stream) => new Promise((flushed) => stream.write('', flushed))));
  // A config in JavaScript may have opened connections of its own.
  process.exit(code);
}

// Node would print its warnings and an uncaught error as plain text.
if (argv.includes('--json')) {
  if (process.listenerCount('warning') > 0) {
    process
      .removeAllListeners('warning')
      .on('warning', (warning) => session.terminal.logger('warn').warn(`${warning}`));
  }
  process.once('uncaughtException', (error) => {
    session.terminal.failure(`Uncaught ${error?.stack ?? error}`, asSourceError(error, 'stopped'));
    void exit(1);
  });
}

await exit(await main(argv.slice(2), io, session));
