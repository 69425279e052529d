import { z } from 'zod';
import { topicSchema } from './kafka.js';
import { aFunction, oneOrMore } from './problems.js';
import { named } from './wording.js';

function checkPattern({ pattern, flags = 'iu' }: { pattern: string; flags?: string }, context: z.RefinementCtx): void {
  try {
    new RegExp(pattern, flags);
  } catch (error) {
    context.addIssue(`is not a regular expression: ${String(error).split(': ').at(-1)}`);
  }
}

const word = z.string().regex(/[^\s\p{Default_Ignorable_Code_Point}]/u, 'must not be blank');
const source = named('a regular expression written as a string', z.string()).min(1);
const flags = z.string().regex(/^[imsu]*$/, { error: 'may hold only i, m, s and u', abort: true });
const pattern = z.strictObject({ pattern: source, flags: flags.optional() }).superRefine(checkPattern);
const textMatch = oneOrMore(z.union([word, pattern]));
const mediaTypes = oneOrMore(
  z.string().regex(/^[\w.+-]+(?:\/(?:[\w.+-]+|\*))?$/, "must be true, false or a type such as 'audio' or 'audio/mpeg'"),
);

const conditions = z
  .strictObject({
    words: oneOrMore(word),
    pattern: oneOrMore(source.superRefine((pattern, context) => checkPattern({ pattern }, context))),
    ...{ title: textMatch, text: textMatch, author: textMatch, link: textMatch },
    category: oneOrMore(word),
    language: oneOrMore(z.string().regex(/^[a-z]{2,3}(?:-[a-z\d]{1,8})*$/i, "must be a tag such as 'en' or 'de-AT'")),
    labels: z
      .record(z.string(), oneOrMore(z.string()))
      .refine((labels) => Object.keys(labels).length > 0, 'must name a label'),
    newerThanMs: z.number().positive(),
    olderThanMs: z.number().positive(),
    enclosure: z.union([z.boolean(), mediaTypes]),
    caseSensitive: z.boolean(),
  })
  .partial();

const rules = oneOrMore(
  conditions.refine(({ caseSensitive: _, ...rule }) => Object.values(rule).some((each) => each !== undefined), {
    message: 'must have a condition',
    when: ({ issues }) => issues.length === 0,
  }),
);
const withArgument = z
  .strictObject({
    keep: rules,
    drop: rules,
    route: oneOrMore(conditions.extend({ topic: topicSchema })),
    fullArticle: z
      .strictObject({
        selector: word,
        maxArticleBytes: z.int().min(1),
        robots: z.boolean(),
        retryForMs: z.number().min(0),
      })
      .partial(),
  })
  .partial()
  .refine((spec) => Object.keys(spec).length === 1 && Object.values(spec)[0] !== undefined, {
    message: 'must have one of keep, drop, route and fullArticle, with its argument; put several in a list',
    when: ({ issues }) => issues.length === 0,
  });

/** One ready-made transform as plain data. */
export const transformSpecSchema = z.union([
  z.enum(['plainText', 'safeHtml', 'fullArticle']),
  named('an object with one of keep, drop, route and fullArticle', withArgument),
]);

const step = z.union([aFunction(), transformSpecSchema]);

/** The option `transform`. */
export const transformSchema = z.union([step, z.array(step)]);
