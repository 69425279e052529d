import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { basicToken } from '../../src/config/http.js';
import { parseChallenges } from '../../src/fetch/auth/challenge.js';
import { digestCredentials, strongestDigest } from '../../src/fetch/auth/digest.js';
import { authenticateMessage } from '../../src/fetch/auth/ntlm.js';

const SEEDED = { seed: 7, numRuns: 300 };
const plain = (header) =>
  parseChallenges(header).map(({ params, ...rest }) => ({ ...rest, ...Object.fromEntries(params) }));

test.each([
  ['Aladdin', 'open sesame', 'QWxhZGRpbjpvcGVuIHNlc2FtZQ=='],
  ['test', '123£', 'dGVzdDoxMjPCow=='],
])('Basic: RFC 7617, %s', (username, password, token) => {
  expect(basicToken({ type: 'basic', username, password })).toBe(token);
});

describe('challenges', () => {
  test.each([
    [
      'Basic realm="simple", Newauth realm="apps", type=1, title="Login to \\"apps\\""',
      [
        { scheme: 'basic', realm: 'simple' },
        { scheme: 'newauth', realm: 'apps', type: '1', title: 'Login to "apps"' },
      ],
    ],
    ['Negotiate, NTLM YWJjZA==', [{ scheme: 'negotiate' }, { scheme: 'ntlm', token: 'YWJjZA==' }]],
    ['DIGEST Realm = "a, b=c",,nonce = x', [{ scheme: 'digest', realm: 'a, b=c', nonce: 'x' }]],
    ['realm="orphan"', []],
    ['', []],
  ])('%s', (header, expected) => {
    expect(plain(header)).toEqual(expected);
  });

  test('any quoted text comes back as it was', () => {
    const text = fc.string({ unit: fc.constantFrom(...'a ,="\\é') });
    const quote = (value) => `"${value.replace(/["\\]/g, '\\$&')}"`;
    const property = fc.property(text, text, (realm, nonce) => {
      expect(plain(`Digest realm=${quote(realm)}, nonce=${quote(nonce)}, NTLM`)).toEqual([
        { scheme: 'digest', realm, nonce },
        { scheme: 'ntlm' },
      ]);
    });
    fc.assert(property, SEEDED);
  });
});

describe('Digest', () => {
  const answer = (header, [username, password], target, cnonce) =>
    plain(digestCredentials({ username, password }, strongestDigest(header), { method: 'GET', target }, cnonce))[0];
  const offer = (algorithm) =>
    `Digest realm="http-auth@example.org", qop="auth, auth-int", algorithm=${algorithm}, ` +
    'nonce="7ypf/xlj9XXwfDPEoM4URrv/xwf94BcCAzFZH4GiTo0v", opaque="FQhe/qaU925kfnzjCev0ciny7QMkPqMAFRtzCUYo5tdS"';
  const SHA_256 = '753927fa0e85d155564e2e272a28d1802ca10daf4496794697cf8db5856cb6c1';

  test.each([
    ['MD5', offer('MD5'), '8ca523f5e9506fed4657c9700eebdbec'],
    ['SHA-256', offer('SHA-256'), SHA_256],
    ['the strongest that is known', [offer('MD5'), offer('SHA-3'), offer('SHA-256')].join(', '), SHA_256],
  ])('RFC 7616 3.9.1, %s', (_name, header, response) => {
    const cnonce = 'f2/wE4q74E6zIJEtWaHKaf5wv/H5QzzpXusqGemxURZJ';
    expect(answer(header, ['Mufasa', 'Circle of Life'], '/dir/index.html', cnonce)).toMatchObject({
      username: 'Mufasa',
      uri: '/dir/index.html',
      nc: '00000001',
      qop: 'auth',
      opaque: 'FQhe/qaU925kfnzjCev0ciny7QMkPqMAFRtzCUYo5tdS',
      cnonce,
      response,
    });
  });

  test.each([
    [true, { username: '793263caabb707a56211940d90411ea4a575adeccb7e360aeb624ed06ece9b0b', userhash: 'true' }],
    [false, { 'username*': "UTF-8''J%c3%a4s%c3%b8n%20Doe" }],
  ])('RFC 7616 3.9.2 with erratum 4897, SHA-512-256, userhash %s', (userhash, name) => {
    const header =
      'Digest realm="api@example.org", qop="auth", algorithm=SHA-512-256, charset=UTF-8, ' +
      `nonce="5TsQWLVdgBdmrQ0XsxbDODV+57QdFR34I9HAbC/RVvkK", userhash=${userhash}`;
    const cnonce = 'NTg6RKcb9boFIAS3KrFK9BGeh+iDa/sm6jUMp2wds69v';
    expect(answer(header, ['Jäsøn Doe', 'Secret, or not?'], '/doe.json', cnonce)).toMatchObject({
      ...name,
      response: '3798d4131c277846293534c3edc11bd8a5e4cdcbff78b05db9d95eeb1cec68a5',
    });
  });

  // The first is RFC 2617's own example; the others are what curl answers, with its own cnonce, for the same inputs.
  test.each([
    ['qop="auth,auth-int"', '0a4f113b', '6629fae49393a05397450978507c4ef1'],
    ['algorithm=MD5', '', '670fd8c2df070c60b045671b8b24ff02'],
    [
      'qop="auth", algorithm=MD5-sess',
      'OWYwODdhNDQ1NmQ4YTM2YzEwYWUxYjhiYjUxYTcwMWE=',
      'eb5826968b1ed3ac372c5f4b3fbad5b7',
    ],
    ['qop="auth-int"', 'NjYyZDdmYTZmYjkzMmZiMTk2YjNiNWQzMzEwNTA3ZWQ=', '7c2c9329c6ea8e48df3890cfed38d7f1'],
  ])('RFC 2617 3.5, %s', (rest, cnonce, response) => {
    const header = `Digest realm="testrealm@host.com", nonce="dcd98b7102dd2f0e8b11d0f600bfb0c093", ${rest}`;
    expect(answer(header, ['Mufasa', 'Circle Of Life'], '/dir/index.html', cnonce)).toMatchObject({ response });
  });

  test.each(['Basic realm="x"', 'Digest realm="x"', 'Digest nonce="n", qop="auth-conf"', offer('SHA-1')])(
    'has no answer to %s',
    (header) => expect(strongestDigest(header)).toBeUndefined(),
  );
});

describe('NTLMv2', () => {
  const targetInfo = '02000c0044006f006d00610069006e0001000c0053006500720076006500720000000000';
  const challenge = Buffer.from(
    '4e544c4d535350000200000003000c003800000033828ae20123456789abcdef00000000000000002400240044000000' +
      `060070170000000f530065007200760065007200${targetInfo}`,
    'hex',
  );
  const auth = { type: 'ntlm', username: 'Domain\\User', password: 'Password', workstation: 'COMPUTER' };
  const clientNonce = Buffer.alloc(8, 0xaa);

  test('[MS-NLMP] 4.2.4', () => {
    const message = authenticateMessage(auth, challenge, clientNonce, Date.UTC(1601, 0, 1));
    const field = (at) => message.subarray(message.readUInt32LE(at + 4)).subarray(0, message.readUInt16LE(at));
    expect(field(12).toString('hex')).toBe('86c35097ac9cec102554764a57cccc19aaaaaaaaaaaaaaaa');
    expect(field(20).toString('hex')).toBe(
      `68cd0ab851e51c96aabc927bebef6a1c01010000000000000000000000000000aaaaaaaaaaaaaaaa00000000${targetInfo}00000000`,
    );
    expect([28, 36, 44].map((at) => field(at).toString('utf16le'))).toEqual(['Domain', 'User', 'COMPUTER']);
  });

  test('a damaged challenge is answered or refused as an auth error', () => {
    const place = fc.nat(challenge.length - 1);
    const property = fc.property(place, place, fc.nat(255), (length, at, byte) => {
      const damaged = Buffer.from(challenge).fill(byte, at, at + 1);
      let outcome;
      try {
        outcome = authenticateMessage(auth, damaged.subarray(0, length), clientNonce, 0).toString('latin1', 0, 7);
      } catch (error) {
        outcome = error.code;
      }
      expect(['NTLMSSP', 'auth']).toContain(outcome);
    });
    fc.assert(property, SEEDED);
  });
});
