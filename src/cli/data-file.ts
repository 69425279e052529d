// JSON or YAML with ${VARIABLES}. No error quotes the text, since any part of it may be a secret.
import { randomBytes } from 'node:crypto';
import yaml, { type State } from 'js-yaml';
import { type Io, usageError } from './session.js';

const REFERENCE = /\$\$\{|\$\{([^}\n]*)(\}?)/g;
const VARIABLE = /^([a-z_]\w*)(?::-(.*))?$/i;
/** After a `?` key, the colon is on a later line. */
const COLON = /[ \t]*:|\s*:\s/y;
/** Roughly in bytes of memory, with every alias written out. 100,000 feeds with eight options each fit. */
const SIZE = { most: 80 * 1024 * 1024, scalar: 24, collection: 64, listItem: 128, variable: 128 };
const MOST_PROBLEMS = 20;

const { types } = yaml as unknown as { types: Record<'merge' | 'binary' | 'timestamp', yaml.Type> };
/** `!!binary` is the only way to write `tls.pfx`. */
const schema = yaml.CORE_SCHEMA.extend({ implicit: [types.merge], explicit: [types.binary, types.timestamp] });

/** js-yaml's reasons quote the text, so only these few are told apart. */
function faultOf({ reason }: yaml.YAMLException): string {
  if (reason.startsWith('unidentified alias')) return 'an alias has no anchor; quote text that begins with *';
  const [cause] = /duplicate|bad indentation|tab characters|missed comma|unexpected end|unknown tag/.exec(reason) ?? [];
  return `not valid JSON or YAML${cause ? ` (${cause.replace('duplicate', 'duplicate key')})` : ''}`;
}

/**
 * Reads JSON or YAML. With `env`, a reference is replaced by a plain word before the text is parsed and by its value
 * afterwards, so that it may stand anywhere unquoted and no value is ever read as syntax.
 */
export function parseData(text: string, name: string, env?: Io['env']): unknown {
  const word = `v${randomBytes(8).toString('hex')}`;
  const standIns = new RegExp(`${word}(\\d+)x`, 'g');
  const references: (string | undefined)[] = [];
  const problems = new Set<string>();
  const keys = new Set<string>();
  const sizes = new Map<object, number>();
  const sizeAtOpen: number[] = [];
  let size = 0;

  function report(line: number, problem: string): void {
    if (problems.size < MOST_PROBLEMS) problems.add(`${name}, line ${line + 1}: ${problem}`);
  }

  function grow(to: number): void {
    size = to;
    if (size > SIZE.most) throw usageError(`${name} is too large, with its aliases and variables written out`);
  }

  function lookUp(reference: string | undefined, line: number): string {
    if (reference === undefined) return '${';
    const [, variable, fallback] = VARIABLE.exec(reference) ?? [];
    const set = variable && env && Object.hasOwn(env, variable) ? env[variable] : undefined;
    const value = fallback === undefined ? set : set || fallback;
    // biome-ignore lint/suspicious/noTemplateCurlyInString: the message shows the syntax
    if (!variable) report(line, 'write a variable as ${NAME} or ${NAME:-default}, and a literal ${ as $${');
    else if (value === undefined) report(line, `the variable ${variable} is not set`);
    grow(size + (value?.length ?? 0));
    return value ?? '';
  }

  /** Checks a node that has just been read, and gives its size. A node may close twice, and an alias has no `kind`. */
  function closed(state: State, inside: number): number {
    const { result, line, kind } = state;
    COLON.lastIndex = state.position;
    const isKey = COLON.test(state.input);
    if (typeof result !== 'object' || result === null) {
      const written = String(result);
      if (isKey) keys.add(written);
      if (written.includes(word)) {
        if (isKey) report(line, 'a variable may stand in a value, but not in a key');
        else state.result = written.replace(standIns, (_, at) => lookUp(references[Number(at)], line));
      }
      return SIZE.scalar + String(state.result).length;
    }
    if (isKey) report(line, 'a key must be plain text');
    // An alias of a collection that has not closed stands inside it.
    if (!kind || sizes.has(result)) return sizes.get(result) ?? Infinity;
    // `{ password:abc }` is one key, which the config's check would then quote.
    if (kind === 'mapping' && Object.keys(result).some((key) => result[key] === null && !keys.has(key))) {
      report(line, 'a key has no value; put a space after its colon, and quote text with a comma');
    }
    const whole = SIZE.collection + inside + (Array.isArray(result) ? result.length * SIZE.listItem : 0);
    sizes.set(result, whole);
    return whole;
  }

  function listener(event: yaml.EventType, state: State): void {
    if (event === 'open') return void sizeAtOpen.push(size);
    const before = sizeAtOpen.pop() as number;
    grow(before + closed(state, size - before));
  }

  let [source, end] = ['', 0];
  for (const { 0: found, 1: reference, 2: brace, index } of env ? text.matchAll(REFERENCE) : []) {
    if (brace === '') continue;
    grow(size + SIZE.variable);
    source += `${text.slice(end, index)}${word}${references.push(reference) - 1}x`;
    end = index + found.length;
  }
  try {
    // Merged keys count toward the size.
    const options = { schema, listener, maxTotalMergeKeys: -1 };
    const [data, ...others] = yaml.loadAll(source + text.slice(end), null, options);
    if (others.some((other) => other !== null)) problems.add(`${name} has a second document after a line of ---`);
    if (problems.size === 0) return data;
  } catch (error) {
    if (!(error instanceof yaml.YAMLException)) throw error;
    problems.clear();
    // The parser ends the text with a line break of its own.
    const { buffer = '', position = 0, line = 0 } = error.mark ?? {};
    report(position >= buffer.length ? Math.max(0, line - 1) : line, faultOf(error));
  }
  throw usageError([...problems].join('\n'));
}
