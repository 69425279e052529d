import { constants } from 'node:buffer';
import type { SecureContextOptions } from 'node:tls';
import { z } from 'zod';
import { LONGEST_TIMER_MS } from '../runtime/clock.js';
import { messageOf } from '../runtime/errors.js';
import type { AuthFunction, HttpAuth, HttpOptions, ProxyOptions, TlsOptions } from './http.js';
import { isHeaderName, isHeaderValue, isProxyUrl, parsePin } from './http.js';
import { pem } from './kafka.js';
import { aFunction, MOST_PROBLEMS, ofKind, oneOrMore } from './problems.js';
import { isCredentialHeader } from './secrets.js';
import { named } from './wording.js';

const OWN_HEADERS =
  /^(?:connection|keep-alive|transfer-encoding|upgrade|expect|content-length|range|if-none-match|if-modified-since|proxy-authorization)$/i;
const UNSENDABLE = 'has a line break or a character that a header cannot carry';

export const timerMs = z.number().positive().max(LONGEST_TIMER_MS);
const name = z.string().min(1);
const login = { username: z.string(), password: z.string() };

const authObject = z.discriminatedUnion('type', [
  z.strictObject({
    type: z.literal('basic'),
    ...login,
    username: z.string().regex(/^[^:]*$/, 'cannot hold a colon in Basic auth'),
  }),
  z.strictObject({ type: z.literal('digest'), ...login }),
  z.strictObject({ type: z.literal('ntlm'), ...login, domain: z.string().optional(), workstation: name.optional() }),
  z.strictObject({ type: z.literal('bearer'), token: name.refine(isHeaderValue, UNSENDABLE) }),
  z.strictObject({ type: z.literal('negotiate'), service: name.optional(), principal: name.optional() }),
]);
const auth: z.ZodType<HttpAuth> = z.union([authObject, aFunction<AuthFunction>()]);

const pin = z
  .string()
  .refine(parsePin, 'must be a PEM certificate, its SHA-256 fingerprint in hex, or sha256/<base64> of its public key');
const version = z.enum(['TLSv1', 'TLSv1.1', 'TLSv1.2', 'TLSv1.3']);

function tlsFault({ cert, key, pfx, passphrase, minVersion = 'TLSv1.2', maxVersion }: TlsOptions): string | undefined {
  if (maxVersion && maxVersion < minVersion) return `maxVersion is below minVersion (${minVersion})`;
  if (!cert !== !key) return 'cert and key go together';
  if (cert && pfx) return 'takes pfx or cert and key, not both';
  if (!cert && !pfx) return undefined;
  try {
    // Not an import, since Node 24 parses its root certificates as soon as the module is loaded.
    process.getBuiltinModule('node:tls').createSecureContext({ cert, key, pfx, passphrase } as SecureContextOptions);
    return undefined;
  } catch (error) {
    return `the client certificate cannot be loaded; check cert, key, pfx and passphrase (${messageOf(error)})`;
  }
}

const tls = z
  .strictObject({
    ca: oneOrMore(pem),
    pin: oneOrMore(pin),
    cert: pem,
    key: pem,
    pfx: ofKind<Uint8Array>('the bytes of a PKCS #12 file', (value) => value instanceof Uint8Array),
    passphrase: z.string(),
    minVersion: version,
    maxVersion: version,
    rejectUnauthorized: z.boolean(),
    allowLegacyRenegotiation: z.boolean(),
  })
  .partial()
  .superRefine((options, context) => {
    const message = tlsFault(options);
    if (message) context.addIssue({ code: 'custom', message });
  });

const PROXY_URL = 'must be a URL that starts with http://, https://, socks4://, socks4a://, socks5:// or socks5h://';
const proxyUrl = named('a URL', z.string()).refine(isProxyUrl, PROXY_URL);

const socksCanLogIn = ({ url, auth }: ProxyOptions) =>
  !auth || !/^socks/i.test(url) || (typeof auth === 'object' && auth.type === 'basic');

const proxyObject = z
  .strictObject({
    url: proxyUrl,
    auth: auth.optional(),
    tunnel: z.boolean().optional(),
    resolve: z.enum(['proxy', 'local']).optional(),
    noProxy: z.array(name).optional(),
    tls: tls.optional(),
  })
  .refine(socksCanLogIn, { path: ['auth'], error: "must be of type 'basic' for a SOCKS proxy" });

const headers = z.record(z.string(), z.string().refine(isHeaderValue, UNSENDABLE)).superRefine((values, context) => {
  for (const name of Object.keys(values)) {
    if (context.issues.length >= MOST_PROBLEMS) return;
    // A wrong name may be a whole header line, secret and all, so it is not repeated.
    if (!isHeaderName(name)) context.addIssue('has a name that is not a header name');
    else if (OWN_HEADERS.test(name))
      context.addIssue({ code: 'custom', path: [name], message: 'is set by the source' });
  }
});

const promotable = z
  .string()
  .refine(isHeaderName, 'must be a header name')
  .refine((header) => !isCredentialHeader(header), 'looks like a cookie or credential, which no record may hold')
  .refine((header) => !/^rss\./i.test(header), "would replace one of the record's own rss.* headers");

export const proxySchema = z.union([proxyUrl, proxyObject, z.literal(false)]);

// Every publisher sees it, so a URL may have no user-info. Brackets and backslashes would end the header's comment.
const contact = z
  .string()
  .max(200)
  .regex(
    /^(?:https?:\/\/[^/@]+(?:\/.*)?|(?:mailto:)?[^:/@]+@[^:/@]+)$/,
    'must be an http or https URL, or a mail address',
  )
  .regex(/^[!-'*-[\]-~]*$/, 'must be ASCII, with no space, round bracket or backslash');

export const httpSchema: z.ZodType<HttpOptions> = z
  .strictObject({
    timeoutMs: timerMs,
    maxBytes: z.number().positive().max(constants.MAX_LENGTH),
    contact,
    headers,
    auth: z.union([auth, z.literal(false)]),
    tls,
    proxy: proxySchema,
    conditional: z.union([z.boolean(), z.strictObject({ etag: z.boolean(), lastModified: z.boolean() }).partial()]),
    promoteHeaders: z.array(promotable),
    allowPrivateNetworks: z.boolean(),
  })
  .partial();
