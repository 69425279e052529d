// Readability takes up to seconds for a page and cannot pause, so it runs in a thread that all sources share.
import { once } from 'node:events';
import { Worker } from 'node:worker_threads';
import type * as Mozilla from '@mozilla/readability';
import pLimit from 'p-limit';
import { settlesWithin } from '../../runtime/deadline.js';
import { RssSourceError } from '../../runtime/errors.js';
import { cpuMs } from './cpu-time.js';
import { LIMITS } from './limits.js';

/** As much of linkedom's DOM as is used here. */
interface Element {
  id: string;
  outerHTML: string;
  parentElement: Element | null;
  closest(selector: string): Element | null;
  getAttribute(name: string): string | null;
  querySelector(selector: string): Element | null;
  querySelectorAll(selector: string): Element[];
  remove(): void;
  replaceChildren(child: Element): void;
  setAttribute(name: string, value: string): void;
}

export interface Linkedom {
  parseHTML(html: string): { document: Element };
}

/** A page to read. */
export interface ArticleSource {
  html: string;
  selector?: string;
  /** The link's fragment. */
  id: string;
  lazySources: readonly string[];
}

/** What was found on a page. Its URLs are as the page wrote them. */
export interface Article {
  html: string;
  /** The page's `<base href>`. */
  base: string;
}

/** The thread gets this as source text, so that a bundle needs no second file. It may use nothing from outside. */
function extract(job: ArticleSource, { parseHTML }: Linkedom, { Readability }: typeof Mozilla): Article {
  const { html, selector, id, lazySources } = job;
  // linkedom neither supplies the tags that a page may leave out, nor moves what follows an early end into the body.
  let { document } = parseHTML(html.replace(/<\/(?:body|html)\s*>/gi, ''));
  if (!document.querySelector('html > body')) {
    document = parseHTML(`<html><body>${html.replace(/<\/?(?:html|head|body)(?:\s[^<>]*)?>/gi, '')}`).document;
  }
  const base = document.querySelector('base[href]')?.getAttribute('href') ?? '';
  // Readability would resolve against it, knowing nothing of the page's own URL.
  for (const element of document.querySelectorAll('base, script, style, template, body title')) element.remove();
  for (const image of document.querySelectorAll('img')) {
    const source = lazySources.map((name) => image.getAttribute(name)).find(Boolean);
    const sources = image.getAttribute('data-srcset');
    if (source) image.setAttribute('src', source);
    if (sources) image.setAttribute('srcset', sources);
  }
  if (!selector) {
    // One post of a live page, or one comment.
    const part = document.querySelectorAll('body [id]').find((each) => id && each.id === id);
    if (part?.querySelector('p')) document.querySelector('body')?.replaceChildren(part);
    return { base, html: new Readability(document as never).parse()?.content ?? '' };
  }
  const outermost = document.querySelectorAll(selector).filter((each) => !each.parentElement?.closest(selector));
  return { base, html: outermost.map((each) => each.outerHTML).join('\n') };
}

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
    parentPort.on('message', (job) => parentPort.postMessage((${extract})(job, ...libraries)));`;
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
        if (cpuMs(folder) > limit) throw new RssSourceError('timeout', 'The page is too slow');
      }
      return (await answer)[0];
    } catch (error) {
      end(worker);
      throw error;
    }
  });
}
