import { inspect, isDeepStrictEqual } from 'node:util';

/** Text that breaks a path, a query or an encoding which does not treat it as text. */
export const AWKWARD_TEXT = [
  "'); DROP TABLE offsets; --",
  '"quoted" \\ $1 %s _ {a,b} * ? [x]',
  '../../up/and/away',
  ' padded\t',
  'two\r\nlines',
  'Ünïcödé 新闻 🗞️',
  '007',
  'null',
];

const brief = (value: unknown) => inspect(value, { maxStringLength: 80, maxArrayLength: 5, breakLength: Infinity });

/** Says little of a large value, where `assert` would print megabytes. */
export function expectEqual(actual: unknown, expected: unknown, what: string): void {
  if (!isDeepStrictEqual(actual, expected)) throw new Error(`${what} is ${brief(actual)}, not ${brief(expected)}`);
}
