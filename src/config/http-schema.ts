import { constants } from 'node:buffer';
import type { SecureContextOptions } from 'node:tls';
import { z } from 'zod';
import { messageOf } from '../runtime/errors.js';
import type { AuthFunction, HttpAuth, HttpOptions, ProxyOptions, TlsOptions } from './http.js';
import { isHeaderName, isHeaderValue, isProxyUrl, parsePin } from './http.js';
import { isCredentialHeader } from './secrets.js';

const LONGEST_TIMER_MS = 2 ** 31 - 1;
const OWN_HEADERS =
  /^(?:connection|keep-alive|transfer-encoding|upgrade|expect|content-length|range|if-none-match|if-modified-since|proxy-authorization)$/i;
const UNSENDABLE = 'has a line break or a character that a header cannot carry';

/** A union that names the wrong field of an object, where `z.union` would only say that no member fits. */
function objectOr<A, B>(object: z.ZodType<A>, other: z.ZodType<B>) {
  return z.unknown().transform((value, context): A | B => {
    const result = (typeof value === 'object' && value !== null ? object : other).safeParse(value);
    for (const issue of result.error?.issues ?? []) context.addIssue({ ...issue });
    return result.success ? result.data : z.NEVER;
  });
}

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
const authFunction = z.custom<AuthFunction>((value) => typeof value === 'function', 'must be { type } or a function');
const auth: z.ZodType<HttpAuth> = objectOr(authObject, authFunction);

const pem = z.custom<string | Uint8Array>(
  (value) => (typeof value === 'string' || value instanceof Uint8Array) && Buffer.from(value).includes('-----BEGIN '),
  "must be PEM text: a file's contents, not its name",
);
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
    ca: z.union([pem, z.array(pem).min(1)], "must be PEM text or a list of them: a file's contents, not its name"),
    pin: objectOr(z.array(pin).min(1), pin),
    cert: pem,
    key: pem,
    pfx: z.custom<Uint8Array>((value) => value instanceof Uint8Array, 'must be the bytes of a PKCS #12 file'),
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
const proxyUrl = z.string(PROXY_URL).refine(isProxyUrl, PROXY_URL);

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

function headerFault(name: string, value: unknown): string | undefined {
  if (OWN_HEADERS.test(name)) return 'is set by the source';
  if (typeof value !== 'string') return 'must be a string';
  return isHeaderValue(value) ? undefined : UNSENDABLE;
}

const headers = z.record(z.string(), z.custom<string>()).superRefine((values, context) => {
  for (const [name, value] of Object.entries(values)) {
    const message = headerFault(name, value);
    // A wrong name may be a whole header line, secret and all, so it is not repeated.
    if (!isHeaderName(name)) context.addIssue({ code: 'custom', message: 'has a name that is not a header name' });
    else if (message) context.addIssue({ code: 'custom', path: [name], message });
  }
});

const promotable = z
  .string()
  .refine(isHeaderName, 'must be a header name')
  .refine((header) => !isCredentialHeader(header), 'looks like a cookie or credential, which no record may hold')
  .refine((header) => !/^rss\./i.test(header), "would replace one of the record's own rss.* headers");

export const proxySchema = objectOr(
  proxyObject,
  z.union([proxyUrl, z.literal(false)], 'must be a URL, { url } or false'),
);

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
    timeoutMs: z.number().positive().max(LONGEST_TIMER_MS),
    maxBytes: z.number().positive().max(constants.MAX_LENGTH),
    contact,
    headers,
    auth: objectOr(authObject, z.union([authFunction, z.literal(false)], 'must be { type }, a function or false')),
    tls,
    proxy: proxySchema,
    conditional: objectOr(z.strictObject({ etag: z.boolean(), lastModified: z.boolean() }).partial(), z.boolean()),
    promoteHeaders: z.array(promotable),
    allowPrivateNetworks: z.boolean(),
  })
  .partial();
