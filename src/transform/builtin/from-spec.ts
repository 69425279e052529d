import { problemsOf, refuse, transformSpecSchema } from '../../config/entry-points.js';
import type { Transform } from '../../types/transform.js';
import type { TransformSpec } from '../../types/transform-spec.js';
import { fullArticle } from './full-article.js';
import { plainText } from './plain-text.js';
import { drop, keep, route } from './rules.js';
import { safeHtml } from './safe-html.js';

/**
 * Makes the transform that plain data names, such as `'safeHtml'` or `{ keep: { words: 'kafka' } }`. Throws a `config`
 * error if the data is wrong, or a package that the transform needs is not installed.
 */
export function fromSpec(spec: TransformSpec): Transform {
  refuse(problemsOf(transformSpecSchema, spec));
  if (typeof spec === 'string') return { plainText, safeHtml, fullArticle }[spec]();
  if ('keep' in spec) return keep(spec.keep);
  if ('drop' in spec) return drop(spec.drop);
  return 'route' in spec ? route(spec.route) : fullArticle(spec.fullArticle);
}
