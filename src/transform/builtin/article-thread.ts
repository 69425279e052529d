// Readability takes up to seconds for a page and cannot pause, so it runs in a thread that all sources share.
import { once } from 'node:events';
import { Worker } from 'node:worker_threads';
import pLimit from 'p-limit';
import { settlesWithin } from '../../runtime/deadline.js';
import { cpuMs } from './cpu-time.js';
import { type Article, type ArticleSource, extractArticle, HELPERS } from './extract-article.js';
import { LIMITS } from './limits.js';
import { NoArticle } from './page.js';

interface Thread {
  worker: Worker;
  /** Resolves once it has loaded its libraries, to its folder in `/proc` if there is one. */
  ready: Promise<(string | undefined)[]>;
}

const oneAtATime = pLimit(1);
let thread: Thread | undefined;

/** Starts the thread unless it runs, with the paths of its libraries. It does not keep the process alive. */
export function startThread(paths: string[]): Thread {
  if (thread) return thread;
  const source = `
    const { parentPort, workerData } = require('node:worker_threads');
    const libraries = workerData.map((path) => require(path));
    const { existsSync, readlinkSync } = require('node:fs');
    parentPort.postMessage(existsSync('/proc/thread-self') ? readlinkSync('/proc/thread-self') : undefined);
    const extractArticle = (() => { ${HELPERS.join('\n')}\n return ${extractArticle}; })();
    parentPort.on('message', (job) => parentPort.postMessage(extractArticle(job, ...libraries)));`;
  const resourceLimits = { maxOldGenerationSizeMb: 512 };
  const worker = new Worker(source, { eval: true, workerData: paths, execArgv: [], resourceLimits });
  thread = { worker, ready: once(worker, 'message') };
  thread.ready.catch(() => {});
  worker.on('error', () => end(worker)).unref();
  return thread;
}

function end(worker: Worker): void {
  if (thread?.worker === worker) thread = undefined;
  void worker.terminate();
}

/** How often the thread's CPU time is looked at. */
const CHECK_MS = 250;

/** Rejects if the libraries fail on the page or take too much CPU time, or the signal is aborted. */
export function readArticle(paths: string[], job: ArticleSource, signal: AbortSignal): Promise<Article> {
  return oneAtATime(async () => {
    signal.throwIfAborted();
    const { worker, ready } = startThread(paths);
    try {
      // The timer of each wait keeps the process alive.
      while (!(await settlesWithin(CHECK_MS, ready))) signal.throwIfAborted();
      const [folder] = await ready;
      const limit = cpuMs(folder) + LIMITS.readingMs;
      worker.postMessage(job);
      const answer = once(worker, 'message', { signal });
      while (!(await settlesWithin(CHECK_MS, answer))) {
        if (cpuMs(folder) > limit) throw new NoArticle('timeout');
      }
      return (await answer)[0];
    } catch (error) {
      end(worker);
      throw error;
    }
  });
}
