// All that entry points may use of config/: checking their options as a source does, state keys, and masking.
export { feedKey, formerFeedKey, scopedKey } from './feed-key.js';
export { proxySchema } from './http-schema.js';
export { kafkaSchema, kafkaSecrets, topicSchema } from './kafka.js';
export { originsLine } from './origins.js';
export { aFunction, isRecord, ofKind, oneOrMore, problemsOf, refuse, withMethods } from './problems.js';
export { confineFeed, resolveConfig } from './resolve.js';
export { exportedSchema, feedInputSchema, feedSchema, sourceSchema, timezoneSchema, urlSchema } from './schema.js';
export { createRedact, maskedHttp, type Redact, safeCause } from './secrets.js';
export { transformSpecSchema } from './transform-schema.js';
export { tokenLikeParts, withPathTokens } from './url-tokens.js';
