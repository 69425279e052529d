import robotsParser from 'robots-parser';
import { setNewest } from '../../runtime/bounded-map.js';
import { DAY } from '../../runtime/clock.js';
import { isTemporaryStatus } from '../../runtime/errors.js';
import type { TransformContext } from '../../types/transform.js';
import { BadStatus, NoArticle } from './page.js';

/** The package's types describe an ES module, but it is a CommonJS function. */
const parse = robotsParser as unknown as typeof robotsParser.default;
type RobotsFile = ReturnType<typeof parse>;

/** The product in the default `User-Agent`. */
const AGENT = 'kafka-rss-source';
/** RFC 9309 lets a crawler keep the file for a day, and ignore what follows its first 500 KiB. */
const KEPT_MS = DAY;
const MOST_CHARACTERS = 500 * 1024;
const MOST_ORIGINS = 1000;

async function fetchRules(origin: string, context: TransformContext): Promise<RobotsFile> {
  const url = `${origin}/robots.txt`;
  const response = await context.fetch(url);
  // A site that has no such file allows everything. One that cannot give it allows nothing for now.
  if (isTemporaryStatus(response.status)) throw new BadStatus(response.status);
  return parse(url, response.ok ? (await response.text()).slice(0, MOST_CHARACTERS) : '');
}

/** The robots.txt of each site that was asked lately. */
export class Robots {
  readonly #byOrigin = new Map<string, { rules: Promise<RobotsFile>; until: number }>();

  /** Rejects unless the page may be fetched. */
  async check(url: string, context: TransformContext): Promise<void> {
    const rules = await this.#rulesOf(new URL(url).origin, context);
    if (rules.isDisallowed(url, AGENT)) throw new NoArticle('robots');
  }

  async #rulesOf(origin: string, context: TransformContext): Promise<RobotsFile> {
    const known = this.#byOrigin.get(origin);
    // Another record's fetch may fail for a reason of that record's own.
    const shared = known && known.until > Date.now() && (await known.rules.catch(() => undefined));
    if (shared) return shared;
    const rules = fetchRules(origin, context);
    setNewest(this.#byOrigin, origin, { rules, until: Date.now() + KEPT_MS }, MOST_ORIGINS);
    return rules;
  }
}
