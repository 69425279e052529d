import { createHash, randomBytes } from 'node:crypto';
import type { PasswordAuth } from '../../config/http.js';
import { type Challenge, parseChallenges } from './challenge.js';
import type { Login, LoginRequest } from './types.js';

/** RFC 7616's names and Node's, strongest first. */
const HASHES = new Map([
  ['SHA-512-256', 'sha512-256'],
  ['SHA-256', 'sha256'],
  ['MD5', 'md5'],
]);

const hashName = ({ params }: Challenge) => (params.get('algorithm') ?? 'MD5').toUpperCase().replace(/-SESS$/, '');

/** `undefined` for a server of RFC 2069, which has none; `''` if it offers none that we know. */
function qopOf({ params }: Challenge): string | undefined {
  const offered = params.get('qop')?.toLowerCase().split(',');
  return offered && (['auth', 'auth-int'].find((qop) => offered.some((one) => one.trim() === qop)) ?? '');
}

export function strongestDigest(header: string): Challenge | undefined {
  const usable = parseChallenges(header).filter(
    (challenge) => challenge.scheme === 'digest' && challenge.params.has('nonce') && qopOf(challenge) !== '',
  );
  return [...HASHES.keys()].flatMap((name) => usable.filter((challenge) => hashName(challenge) === name))[0];
}

const quote = (text: string) => `"${text.replace(/["\\]/g, '\\$&')}"`;

/** Header text has a character for each byte, and so must all that is hashed with it. */
const asBytes = (text: string) => Buffer.from(text.normalize()).toString('latin1');

/** Only a server that states its `charset` is new enough to know `username*`. */
function usernameField(username: string, { params }: Challenge): string {
  if (/^[\x20-\x7e]*$/.test(username) || !params.has('charset')) return `username=${quote(asBytes(username))}`;
  const escaped = asBytes(username).replace(/[^\w.~-]/g, (byte) => `%${Buffer.from(byte, 'latin1').toString('hex')}`);
  return `username*=UTF-8''${escaped}`;
}

export function digestCredentials(
  auth: PasswordAuth,
  challenge: Challenge,
  { method, target }: Pick<LoginRequest, 'method' | 'target'>,
  cnonce: string,
  uses = 1,
): string {
  const { realm = '', nonce = '', algorithm, opaque, userhash } = Object.fromEntries(challenge.params);
  const hash = (...parts: string[]) =>
    createHash(HASHES.get(hashName(challenge)) as string)
      .update(parts.join(':'), 'latin1')
      .digest('hex');
  const qop = qopOf(challenge);
  const count = uses.toString(16).padStart(8, '0');
  const perSession = /-sess$/i.test(algorithm ?? '');
  const hidesUser = userhash?.toLowerCase() === 'true';

  const secret = hash(asBytes(auth.username), realm, asBytes(auth.password));
  const who = perSession ? hash(secret, nonce, cnonce) : secret;
  const what = qop === 'auth-int' ? hash(method, target, hash('')) : hash(method, target);
  const response = qop ? hash(who, nonce, count, cnonce, qop, what) : hash(who, nonce, what);

  const fields = [
    hidesUser ? `username="${hash(asBytes(auth.username), realm)}"` : usernameField(auth.username, challenge),
    `realm=${quote(realm)}`,
    `uri=${quote(target)}`,
    algorithm && `algorithm=${algorithm}`,
    `nonce=${quote(nonce)}`,
    qop && `nc=${count}, qop=${qop}`,
    (qop || perSession) && `cnonce=${quote(cnonce)}`,
    `response="${response}"`,
    opaque !== undefined && `opaque=${quote(opaque)}`,
    hidesUser && 'userhash=true',
  ];
  return `Digest ${fields.filter(Boolean).join(', ')}`;
}

export function* digestLogin(auth: PasswordAuth, request: LoginRequest): Login {
  const answer = (challenge: Challenge) => {
    const cnonce = randomBytes(16).toString('hex');
    let uses = 0;
    return () => digestCredentials(auth, challenge, request, cnonce, ++uses);
  };
  const first = strongestDigest(yield undefined);
  if (!first) return;
  const second = strongestDigest(yield answer(first));
  if (second?.params.get('stale')?.toLowerCase() === 'true') yield answer(second);
}
