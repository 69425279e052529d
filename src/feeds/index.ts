/**
 * The feed list of a fleet, finding feeds, and OPML.
 * @module kafka-rss-source/feeds
 */
export { createFeedList } from '../list/remote.js';
export type * from '../types/fleet.js';
export type { FeedList, FeedListChanges, ItemCalls } from '../types/source.js';
export type * from '../types/story.js';
export { type DiscoveredFeed, type DiscoverOptions, discoverFeeds } from './discover.js';
export { type FromOpmlOptions, fromOpml, type OpmlFeeds, type OpmlProblem } from './from-opml.js';
export { type ToOpmlOptions, toOpml } from './to-opml.js';
