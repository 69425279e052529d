import { createContext, Script } from 'node:vm';
import { Parser } from 'htmlparser2';
import { runInSlices, type Steps } from '../../runtime/slices.js';
import { cpuMs } from './cpu-time.js';

export const LIMITS = {
  /** Of an HTML field in characters, and of a page in bytes. */
  length: 5_000_000,
  /** The libraries recurse. */
  depth: 500,
  fieldElements: 20_000,
  pageElements: 50_000,
  /** What Kafka and Event Hubs take by default, less a margin for the record's framing. */
  recordBytes: 990_000,
  /** The CPU time that the rules or a library may take for one item, on the event loop. */
  blockingMs: 1000,
  /** The CPU time that one page may take in the thread that reads them all. */
  readingMs: 10_000,
} as const;

/** A record for a serializer of the host's may hold what JSON cannot. */
export const jsonBytes = (value: unknown): number =>
  Buffer.byteLength(JSON.stringify(value, (_, each) => (typeof each === 'bigint' ? String(each) : each)));

const CHUNK = 16 * 1024;

/** Whether the HTML is within the limits. Stops reading once it is not. */
export function* fitsLimits(html: string, mostElements: number): Steps<boolean> {
  let [depth, elements] = [0, 0];
  let fits = html.length <= LIMITS.length;
  const parser = new Parser({
    onopentagname() {
      if (++depth > LIMITS.depth || ++elements > mostElements) fits = false;
    },
    onclosetag: () => depth--,
  });
  for (let at = 0; fits && at < html.length; at += CHUNK) {
    parser.write(html.slice(at, at + CHUNK));
    yield;
  }
  return fits;
}

let runner: { script: Script; context: { work?: () => unknown } } | undefined;

const OUT_OF_TIME = Symbol('out of time');

/** Only `vm` can interrupt a regular expression, and only by the clock. */
function runFor<Result>(ms: number, work: () => Result): Result | undefined | typeof OUT_OF_TIME {
  runner ??= { script: new Script('work()'), context: createContext({}) };
  runner.context.work = work;
  try {
    return runner.script.runInContext(runner.context, { timeout: Math.ceil(ms) });
  } catch (error) {
    const { code, name } = error as NodeJS.ErrnoException;
    if (code === 'ERR_SCRIPT_EXECUTION_TIMEOUT') return OUT_OF_TIME;
    if (name === 'RangeError') return undefined;
    throw error;
  } finally {
    runner.context.work = undefined;
  }
}

/**
 * The work's result, or `undefined` if it ran out of stack or of CPU time. Work that was interrupted before it had that
 * time, because the process was frozen or starved, begins again with a later end.
 */
export function unlessTooCostly<Result>(work: () => Result): Result | undefined {
  // Nearly all work ends in this first run, which spares it the cost of measuring.
  let result = runFor(LIMITS.blockingMs / 10, work);
  for (let ms = LIMITS.blockingMs * 1.25; result === OUT_OF_TIME; ms *= 2) {
    const before = cpuMs();
    result = runFor(ms, work);
    if (result === OUT_OF_TIME && cpuMs() - before >= LIMITS.blockingMs) return undefined;
  }
  return result;
}

/** What a library makes of an HTML field, or `undefined` if the field is past a limit. */
export function convertWithinLimits(html: string, convert: (html: string) => string): Promise<string | undefined> {
  return runInSlices(convertInSteps(html, convert));
}

function* convertInSteps(html: string, convert: (html: string) => string): Steps<string | undefined> {
  if (!(yield* fitsLimits(html, LIMITS.fieldElements))) return undefined;
  return unlessTooCostly(() => convert(html));
}
