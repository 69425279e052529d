import { createHash } from 'node:crypto';
import { readdirSync, readFileSync, rmSync } from 'node:fs';
import { freePort } from '../../support/broker.js';
import { PASSWORD, serverFolder, startDaemon, tool, USER } from './daemon.js';

export const digestLine = (realm, user = USER) =>
  `${user}:${realm}:${createHash('md5').update(`${user}:${realm}:${PASSWORD}`).digest('hex')}\n`;

const HELPERS = {
  basic: (folder) => `/usr/lib/squid/basic_ncsa_auth ${folder}/basic-users`,
  digest: (folder) => `/usr/lib/squid/digest_file_auth -c ${folder}/digest-users`,
  // Given a password, Samba checks against it and needs no domain controller.
  ntlm: (folder) =>
    `/usr/bin/ntlm_auth --helper-protocol=squid-2.5-ntlmssp --configfile=${folder}/smb.conf ` +
    `--username=${USER} --domain=NEWS --password=${PASSWORD}`,
  negotiate: (folder) => `/usr/lib/squid/negotiate_kerberos_auth -s GSS_C_NO_NAME -t none -k ${folder}/keytab`,
};

/** A proxy that asks for one of the given schemes, if any. It knows `feeds.test` as 127.0.0.1. */
export async function startSquid({ schemes = [], kdc, deniedPort }) {
  const { folder, write } = serverFolder();
  const port = await freePort();
  const authParams = (scheme) => [
    `auth_param ${scheme} program ${HELPERS[scheme](folder)}`,
    `auth_param ${scheme} children 8 startup=0 idle=1`,
    ...(scheme === 'basic' || scheme === 'digest' ? [`auth_param ${scheme} realm proxy`] : []),
  ];
  write({
    'basic-users': tool('htpasswd', ['-nbm', USER, PASSWORD]),
    'digest-users': digestLine('proxy'),
    'smb.conf': '[global]\nnetbios name = PROXY\nworkgroup = NEWS\n',
    keytab: kdc ? readFileSync(kdc.keytab('HTTP/localhost')) : '',
    'krb5.conf': kdc?.config ?? '',
    hosts: '127.0.0.1 localhost feeds.test\n',
    'squid.conf': [
      `http_port 127.0.0.1:${port}\nvisible_hostname proxy.test\npid_filename none\ncoredump_dir ${folder}`,
      `cache deny all\ncache_mem 0\ncache_log ${folder}/server.log\nnetdb_filename none\npinger_enable off`,
      `logformat brief %rm %ru %un %>Hs\naccess_log stdio:${folder}/access.log brief\nhosts_file ${folder}/hosts`,
      deniedPort ? `acl forbidden port ${deniedPort}\nhttp_access deny forbidden` : '',
      ...schemes.flatMap(authParams),
      schemes.length > 0 ? 'acl known proxy_auth REQUIRED\nhttp_access allow known' : 'http_access allow all',
    ].join('\n'),
  });
  const args = ['-N', '-n', `rss${port}`, '-f', `${folder}/squid.conf`];
  const daemon = await startDaemon('squid', args, { folder, port, env: { KRB5_CONFIG: `${folder}/krb5.conf` } });
  return {
    async stop() {
      await daemon.stop();
      // A Squid that is killed leaves its shared memory behind.
      for (const name of readdirSync('/dev/shm')) if (name.startsWith(`rss${port}-`)) rmSync(`/dev/shm/${name}`);
    },
    url: `http://localhost:${port}`,
    /** A line a request: method, URL, user and status. A tunnel shows once it has closed. */
    requests: () => readFileSync(`${folder}/access.log`, 'utf8'),
  };
}
