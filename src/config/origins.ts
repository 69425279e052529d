// Anybody who may edit the stored list can write its entries, so a stored feed gets credentials only at the origins
// that the config names, and cannot change the way that they take.
import { isDeepStrictEqual } from 'node:util';
import { configOf, type Feed, type FeedSettings } from './feed.js';
import { anonymousTls, type HttpOptions, isFeedOrigin, userInfoOf } from './http.js';
import type { Profile } from './options.js';
import { refuse } from './problems.js';
import { httpSecrets, mayHoldCredential } from './secrets.js';

/** Values by the path of their option, such as `http.headers.cookie`. */
type Values = ReadonlyMap<string, unknown>;
type Options = Pick<Profile, 'http' | 'query' | 'origins' | 'echoedSecrets'>;
type Config = Options & { profiles?: Record<string, Options> };

/** Headers by which a server that several sites share picks one. */
const ROUTING_HEADER = /host|forwarded|original|rewrite/;
const PRIVATE = 'http.allowPrivateNetworks';

const valuesOf = (entries: [string, unknown][]): Values => new Map(entries.filter(([, value]) => value !== undefined));

/** A header may be given twice, with its name in two cases. Both values then count. */
function headersOf({ headers = {} }: HttpOptions, fits: (name: string, value: string) => boolean) {
  const found = new Map<string, string>();
  for (const [name, value] of Object.entries(headers)) {
    const path = `http.headers.${name.toLowerCase()}`;
    if (fits(name.toLowerCase(), value)) found.set(path, `${found.get(path) ?? ''}${value}\n`);
  }
  return found;
}

/** What a feed's server is given. A proxy's login goes to that proxy alone, since `proxy` is only ever replaced whole. */
export const credentialsOf = ({ http = {}, query = {} }: Options): Values =>
  valuesOf([
    ['http.auth', http.auth || undefined],
    ['http.tls.cert', http.tls?.cert ?? http.tls?.pfx],
    ['query', Object.keys(query).length > 0 ? query : undefined],
    ...headersOf(http, mayHoldCredential),
  ]);

/** What decides who else can read a credential. */
const routesOf = ({ http = {}, echoedSecrets }: Options): Values =>
  valuesOf([
    ['http.proxy', http.proxy],
    ['echoedSecrets', echoedSecrets === 'keep' || undefined],
    ...Object.entries(anonymousTls(http.tls ?? {})).map(([name, value]): [string, unknown] => [
      `http.tls.${name}`,
      value,
    ]),
    ...headersOf(http, (name) => ROUTING_HEADER.test(name)),
  ]);

const guardedOf = (options: Options): Values =>
  new Map([...credentialsOf(options), ...routesOf(options), [PRIVATE, options.http?.allowPrivateNetworks]]);

/** It needs no secret, since the process's own ticket is used. */
const isKerberos = (auth: unknown) => Object(auth).type === 'negotiate';

function without(http: HttpOptions, paths: readonly string[]): HttpOptions {
  const rest = { ...http };
  if (paths.includes('http.auth')) rest.auth = undefined;
  if (http.tls && paths.includes('http.tls.cert')) rest.tls = anonymousTls(http.tls);
  const isKept = ([name]: [string, string]) => !paths.includes(`http.headers.${name.toLowerCase()}`);
  if (http.headers) rest.headers = Object.fromEntries(Object.entries(http.headers).filter(isKept));
  return rest;
}

/** Whether an entry of `origins` names a URL. `*.` stands for one or more labels. */
function isAt(url: URL, named: URL): boolean {
  if (!named.hostname.startsWith('*.')) return isFeedOrigin(url, named);
  const origin = Object.assign(new URL(named), { hostname: url.hostname });
  return url.hostname.endsWith(named.hostname.slice(1)) && isFeedOrigin(url, origin);
}

/** The source or a profile: what it sets, and where stored feeds may have that. */
function grantOf(options: Options, origins: readonly string[] = []) {
  const [values, named] = [guardedOf(options), origins.map((origin) => new URL(origin))];
  return {
    query: options.query,
    isPublicOnly: options.http?.allowPrivateNetworks === false,
    sets: (path: string, value: unknown) => isDeepStrictEqual(values.get(path), value),
    names: (url: URL) => named.some((origin) => isAt(url, origin)),
  };
}

function byHost(feeds: readonly Feed[]): Map<string, Feed[]> {
  const hosts = new Map<string, Feed[]>();
  for (const feed of feeds) if (!hosts.get(feed.host)?.push(feed)) hosts.set(feed.host, [feed]);
  return hosts;
}

/** The line that lets credentials go to a URL. */
export const originsLine = ({ origin }: URL) => `origins: ['${origin}']`;

/** What a config lets stored feeds have. */
export class Origins {
  readonly #source: ReturnType<typeof grantOf>;
  readonly #profiles: ReadonlyMap<string | undefined, ReturnType<typeof grantOf>>;
  readonly #feeds: () => readonly Feed[];
  /** The config's feeds that are not yet in `#used`. */
  #byHost: Map<string, Feed[]> | undefined;
  /** By host, then by origin and path, the values that the config's feeds have there. */
  readonly #used = new Map<string, Map<string, Set<unknown>>>();
  /** Feeds that lack the same credentials share their settings. */
  readonly #withheld = new Map<FeedSettings, Map<string, FeedSettings>>();

  /** `feeds` gives those of the config. It is called once, and only if a check depends on them. */
  constructor(config: Config, feeds: () => readonly Feed[]) {
    this.#source = grantOf(config, config.origins);
    const profiles = Object.entries(config.profiles ?? {});
    this.#profiles = new Map(profiles.map(([name, each]) => [name, grantOf(each, each.origins ?? config.origins)]));
    this.#feeds = feeds;
  }

  /**
   * Throws if a stored feed asks for more than it may have. Gives the source's credentials that it must do without.
   * `configured` is the config's feed of the same key.
   */
  check(feed: Feed, configured: Feed | undefined): string[] {
    const [url, input, options] = [new URL(feed.url), configOf(feed.input), this.#optionsOf(feed)];
    const [source, profile] = [this.#source, this.#profiles.get(input.profile)];
    const isAllowed = (path: string, value: unknown) =>
      [source, profile].some((grant) => grant?.sets(path, value) && grant.names(url)) || this.#isUsed(url, path, value);
    const problems = new Set<string>();
    const allow = (path: string, value: unknown, isOwn: boolean, act: string) => {
      if (isAllowed(path, value)) return true;
      const [line, name] = [originsLine(url), input.profile];
      problems.add(
        isOwn
          ? `feed.${path}: a stored feed cannot ${act}. Set it in a profile that has ${line}`
          : `feed.profile: '${name}' is only for origins that the config names. To allow this one, add ${line} to profiles.${name}`,
      );
      return false;
    };

    const [own, withheld] = [guardedOf(input), [] as string[]];
    let hasCredentials = false;
    for (const [path, value] of credentialsOf(options)) {
      if (own.has(path)) continue;
      if (profile?.sets(path, value) ? allow(path, value, false, '') : isAllowed(path, value)) hasCredentials = true;
      else withheld.push(path);
    }
    for (const [path, value] of hasCredentials ? routesOf(options) : []) {
      if (!source.sets(path, value)) allow(path, value, own.has(path), "set this where the config's credentials go");
    }
    const { auth, proxy, allowPrivateNetworks } = input.http ?? {};
    if (isKerberos(auth)) allow('http.auth', auth, true, "use the process's Kerberos ticket");
    if (isKerberos(Object(proxy).auth)) allow('http.proxy', proxy, true, "use the process's Kerberos ticket");
    if (source.isPublicOnly || profile?.isPublicOnly || configured?.http.allowPrivateNetworks === false) {
      // A proxy may be at a private address, and may connect to one.
      if (proxy) allow('http.proxy', proxy, true, 'choose its proxy where allowPrivateNetworks is false');
      const isOwn = allowPrivateNetworks === true || !profile?.sets(PRIVATE, true);
      if (feed.http.allowPrivateNetworks !== false) allow(PRIVATE, true, isOwn, 'loosen this');
    }
    refuse([...problems]);
    return withheld;
  }

  /** The source's or a profile's settings, less the credentials that `check` gave. */
  withhold(settings: FeedSettings, paths: readonly string[]): FeedSettings {
    const known = this.#withheld.get(settings) ?? new Map<string, FeedSettings>();
    let rest = known.get(paths.join());
    if (!rest) {
      const http = without(settings.http, paths);
      rest = { ...settings, http, secrets: httpSecrets(http, settings.params), withheld: true };
      this.#withheld.set(settings, known.set(paths.join(), rest));
    }
    return rest;
  }

  #optionsOf({ input, settings }: Feed): Options {
    return { ...settings, query: this.#profiles.get(configOf(input).profile)?.query };
  }

  #usedAt(host: string): Map<string, Set<unknown>> {
    this.#byHost ??= byHost(this.#feeds());
    const feeds = this.#byHost.get(host) ?? [];
    const used = this.#used.get(host) ?? new Map<string, Set<unknown>>();
    if (feeds.length > 0) this.#used.set(host, used);
    const seen = new Map<HttpOptions, Set<string>>();
    for (const feed of feeds.splice(0)) {
      // Most of a host's feeds differ only in their path, and add nothing.
      const start = feed.url.slice(0, feed.url.indexOf('/', 'https://'.length));
      const kind = JSON.stringify([start, feed.settings.echoedSecrets, configOf(feed.input).profile]);
      const kinds = seen.get(feed.http) ?? new Set<string>();
      if (kinds.has(kind)) continue;
      seen.set(feed.http, kinds.add(kind));
      const url = new URL(feed.url);
      const values = new Map(guardedOf(this.#optionsOf(feed)));
      // One login takes the place of another.
      if (userInfoOf(url) || feed.http.auth) values.delete('http.headers.authorization');
      if (userInfoOf(url)) values.delete('http.auth');
      if (feed.http.allowPrivateNetworks !== false) values.set(PRIVATE, true);
      for (const [path, value] of values) {
        const key = `${url.origin} ${path}`;
        used.set(key, (used.get(key) ?? new Set()).add(value));
      }
    }
    return used;
  }

  /** As `isFeedOrigin` has it, a feed at `http:` names `https:` too. */
  #isUsed({ origin, host, port }: URL, path: string, value: unknown): boolean {
    const used = this.#usedAt(host);
    return [origin, ...(port ? [] : [`http://${host}`])].some((named) =>
      [...(used.get(`${named} ${path}`) ?? [])].some((each) => isDeepStrictEqual(each, value)),
    );
  }
}

/**
 * Throws if stored options would send or show the secrets that a feed was given inline otherwise than `given` does.
 */
export function checkInline(feed: Feed, given: Feed): void {
  const [now, before] = [routesOf(feed.settings), routesOf(given.settings)];
  const changed = [...new Set([...now.keys(), ...before.keys()])].filter(
    (path) => !isDeepStrictEqual(now.get(path), before.get(path)),
  );
  const isShownAlike = feed.publicUrl === given.publicUrl;
  if (!isShownAlike || !isFeedOrigin(new URL(feed.url), new URL(given.url))) changed.push('url');
  const problem = (path: string) =>
    `feed.${path}: was not given with the feed's secrets, and decides who sees them. Give the feed with its URL and all its options, in every process`;
  refuse(changed.map(problem));
}
