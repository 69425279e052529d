// What `/admin` may know of a source's offsets topic.

export { createdTopics } from './created-topics.js';
export { groupOf, offsetsTopicOf } from './state/format.js';
export { tooFewReplicas } from './state/offsets-topic.js';
