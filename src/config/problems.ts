import { z } from 'zod';
import { RssSourceError } from '../runtime/errors.js';
import { kindOf, named, wording } from './wording.js';

type Path = readonly PropertyKey[];

const MOST_LISTED = 20;
/** The search ends here, since the reports of millions of wrong values would take a minute and gigabytes. */
export const MOST_PROBLEMS = 1000;

/** Whether it is an object with named fields, and so no list. */
export const isRecord = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

/** A kind of value that zod has no schema for. It is passed on as it is. `what` reads on from "must be". */
export const ofKind = <T>(what: string, test: (value: unknown) => boolean) =>
  named(what, z.custom<T>(test, { params: { isKind: true } }));

export const aFunction = <T>() => ofKind<T>('a function', (value) => typeof value === 'function');

export const oneOrMore = <T>(one: z.ZodType<T>) => z.union([one, z.array(one).min(1)]);

/** An object of the host's, known by its methods. A copy would lose its prototype and `this`. */
export const withMethods = <T>(what: string, ...methods: (keyof T & string)[]) =>
  ofKind<T>(`${what} with ${methods.map((method) => `${method}()`).join(' and ')}`, (value) =>
    methods.every((method) => typeof Object(value)[method] === 'function'),
  );

/** A key that is no plain name may be a whole URL or header line, secret and all. */
const shownName = (name: string) => (/^[\p{L}\p{N}_.$ -]{0,80}$/u.test(name) ? name : '***');

function pathOf(path: Path): string {
  const steps = path.map((step) => (typeof step === 'number' ? `[${step}]` : `.${shownName(String(step))}`));
  return steps.join('').replace(/^\./, '') || 'config';
}

/** Of a union's forms, the issues of the first that is of the value's kind. */
const issuesOfForm = ({ errors }: z.core.$ZodIssueInvalidUnion): z.core.$ZodIssue[] | undefined =>
  errors.find((issues) => !issues.some((issue) => issue.path.length === 0 && isWrongKind(issue)));

function isWrongKind(issue: z.core.$ZodIssue): boolean {
  if (issue.code === 'invalid_union') return !issuesOfForm(issue);
  return issue.code === 'custom' ? !!issue.params?.isKind : ['invalid_type', 'invalid_value'].includes(issue.code);
}

function linesOf(issue: z.core.$ZodIssue, above: Path): string[] {
  const path = [...above, ...issue.path];
  const inner = issue.code === 'invalid_union' && issuesOfForm(issue);
  if (inner) return inner.flatMap((each) => linesOf(each, path));
  if (issue.code === 'unrecognized_keys') {
    return issue.keys.slice(0, MOST_PROBLEMS).map((key) => `${pathOf([...path, key])}: unknown option`);
  }
  if (!isWrongKind(issue)) return [`${pathOf(path)}: ${issue.message}`];
  const field = issue.code === 'invalid_union' && issue.discriminator;
  const given = field ? Object(issue.input)[field] : issue.input;
  if (given === undefined) return [`${pathOf(path)}: ${issue.message} (required, but missing)`];
  return [`${pathOf(path)}: ${issue.message} (got ${kindOf(given)})`];
}

function parsedProblems(schema: z.core.$ZodType, value: unknown, at: Path): string[] {
  // A parse with options is slower, and most values are right.
  if (z.safeParse(schema, value).success) return [];
  const issues = z.safeParse(schema, value, { error: wording, reportInput: true }).error?.issues ?? [];
  return issues.flatMap((issue) => linesOf(issue, at));
}

/** Checks the entries of each list and map one by one, so that it can stop at `MOST_PROBLEMS`, which zod cannot. */
function checkEntries(schema: z.core.$ZodType, value: unknown, at: Path, found: string[]): void {
  if (typeof value !== 'object' || value === null) return;
  const { def } = (schema as z.core.$ZodTypes)._zod;
  const forms = 'innerType' in def ? [def.innerType] : def.type === 'pipe' ? [def.in, def.out] : [];
  for (const form of def.type === 'union' ? def.options : forms) checkEntries(form, value, at, found);
  if (def.type === 'object') {
    // zod takes these for objects with no options set.
    if (value instanceof Promise || value instanceof Date || value instanceof Map) {
      found.push(`${pathOf(at)}: must be an object (got ${kindOf(value)})`);
    }
    for (const name in def.shape) {
      const inner = Reflect.get(value, name);
      if (typeof inner === 'object') checkEntries(def.shape[name] as z.ZodType, inner, [...at, name], found);
    }
  }
  const entry = Array.isArray(value) ? def.type === 'array' && def.element : def.type === 'record' && def.valueType;
  if (!entry || ArrayBuffer.isView(value)) return;
  for (const key of Array.isArray(value) ? value.keys() : Object.keys(value)) {
    const before = found.length;
    if (before >= MOST_PROBLEMS) return;
    const [inner, path] = [Reflect.get(value, key), [...at, key]];
    checkEntries(entry, inner, path, found);
    if (found.length === before) found.push(...parsedProblems(entry, inner, path));
  }
}

/** What is wrong with a value, a line for each option. */
export function problemsOf(schema: z.ZodType, value: unknown, at: Path = []): string[] {
  const found: string[] = [];
  checkEntries(schema, value, at, found);
  if (found.length >= MOST_PROBLEMS) return found;
  const problems = parsedProblems(schema, value, at).concat(found);
  return problems.length > 1 ? [...new Set(problems)] : problems;
}

/** Throws a `config` error that lists the problems, if there are any. */
export function refuse(problems: readonly string[]): void {
  if (problems.length === 0) return;
  const lines = [...new Set(problems)];
  const more = lines.splice(MOST_LISTED).length;
  if (problems.length >= MOST_PROBLEMS) lines.push('and many more');
  else if (more > 0) lines.push(`and ${more} more`);
  throw new RssSourceError('config', `Invalid config:\n  ${lines.join('\n  ')}`);
}
