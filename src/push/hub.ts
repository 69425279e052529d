// Which hub a feed may be subscribed at.
import type { Feed } from '../config/feed.js';
import { credentialsOf } from '../config/origins.js';
import { withoutSecrets } from '../config/secrets.js';
import type { Hub } from '../dedupe/state.js';
import type { FetchReply, Served } from '../fetch/types.js';
import { servedFrom } from '../poll/feed-document.js';
import type { Head } from '../read/types.js';

/** A hub and topic are stored with the feed's state. */
const MAX_URL_LENGTH = 2048;
const YOUTUBE_CHANNEL = /^https?:\/\/(?:www\.)?youtube\.com\/(?:xml\/)?feeds\/videos\.xml\?channel_id=([\w-]+)$/;

/** Whether a URL can be given to others. */
function isOpen(url: string, { settings }: Feed): boolean {
  const parsed = url.length <= MAX_URL_LENGTH && /^https?:\/\//i.test(url) && URL.parse(url);
  return !!parsed && withoutSecrets(parsed, settings.params) === parsed.href.split('#')[0];
}

/** A feed with a secret or credentials is never named to a hub. The login of a proxy is no secret of the feed. */
export function mayUseHub(feed: Feed): boolean {
  if (feed.settings.hub === false || feed.disguised) return false;
  return isOpen(feed.url, feed) && credentialsOf({ http: feed.http }).size === 0;
}

/** The hub that the feed's options give it, whatever its document says. YouTube's feeds name none, but have Google's. */
export function configuredHub({ url, settings: { hub } }: Feed): Hub | undefined {
  const channel = YOUTUBE_CHANNEL.exec(url)?.[1];
  const topic = channel ? `https://www.youtube.com/xml/feeds/videos.xml?channel_id=${channel}` : url;
  if (hub) return { url: hub.url, topic: hub.topic ?? topic };
  return channel ? { url: 'https://pubsubhubbub.appspot.com/', topic } : undefined;
}

/** The first hub that a document names: in its `Link` header, or else in its text. */
export function namedHub(
  feed: Feed,
  reply: Served & Pick<FetchReply, 'links'>,
  head: Head | undefined,
): Hub | undefined {
  const { links = [], servedUrl } = reply;
  const linked = (relation: string) => links.find(({ rel }) => rel === relation)?.href;
  const url = linked('hub') ?? head?.hub;
  if (url === undefined) return undefined;
  // A header's hub goes with the header's topic, and the text's hub with the text's.
  const selves = linked('hub') ? [linked('self'), head?.self] : [head?.self, linked('self')];
  const topic = selves.find((self) => self && /^https?:/i.test(self)) ?? servedUrl;
  if (!isOpen(url, feed) || !isOpen(topic, feed)) return undefined;
  return { url: new URL(url).href, topic, namedBy: servedFrom(reply) };
}
