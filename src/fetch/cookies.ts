import { parseSetCookie } from 'undici/lib/web/cookies/parse.js';
import { isHeaderValue } from '../config/http.js';
import type { ReplyHeaders } from './headers.js';

/**
 * The cookies that redirects set on the way to one document, as some servers redirect until they see theirs. Each goes
 * back to the origin that set it and to no other, whatever its `Domain`.
 */
export class Cookies {
  readonly #byOrigin = new Map<string, Map<string, string>>();

  /** Takes the cookies of a reply, and returns the values that are now kept for its origin. */
  take({ origin }: URL, headers: ReplyHeaders, now: number): string[] {
    const jar = this.#byOrigin.get(origin) ?? new Map<string, string>();
    this.#byOrigin.set(origin, jar);
    for (const line of [headers['set-cookie'] ?? []].flat()) {
      const cookie = isHeaderValue(line) ? parseSetCookie(line) : null;
      if (!cookie?.name) continue;
      const { name, value, maxAge, expires } = cookie;
      if (maxAge === undefined ? Number(expires) <= now : maxAge <= 0) jar.delete(name);
      else jar.set(name, value);
    }
    return [...jar.values()];
  }

  /** The custom headers with the cookies for a URL added. A cookie that the host configured is not replaced. */
  addTo(custom: Record<string, string> | undefined, { origin }: URL): Record<string, string> | undefined {
    const jar = this.#byOrigin.get(origin);
    if (!jar?.size) return custom;
    const [header, given] = Object.entries(custom ?? {}).find(([name]) => /^cookie$/i.test(name)) ?? ['cookie', ''];
    const taken = new Set(given.split(';').map((pair) => pair.split('=')[0]?.trim()));
    const added = [...jar].filter(([name]) => !taken.has(name)).map(([name, value]) => `${name}=${value}`);
    return { ...custom, [header]: [given, ...added].filter(Boolean).join('; ') };
  }
}
