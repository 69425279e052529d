/**
 * Ready-made transforms.
 * @module kafka-rss-source/transforms
 */
export type { Transform, TransformContext } from '../../types/transform.js';
export type * from '../../types/transform-spec.js';
export { fromSpec } from './from-spec.js';
export { fullArticle } from './full-article.js';
export { plainText } from './plain-text.js';
export { drop, keep, matches, route } from './rules.js';
export { safeHtml } from './safe-html.js';
