import { freePort } from '../../support/broker.js';
import { PASSWORD, serverFolder, startDaemon, tool, USER } from './daemon.js';

export const REALM = 'FEEDS.TEST';

/** MIT Kerberos with a user, and the services `HTTP/localhost` and `kafka/127.0.0.1`. */
export async function startKdc() {
  const { folder, write } = serverFolder();
  const port = await freePort();
  const config = `[libdefaults]
    default_realm = ${REALM}
    dns_lookup_kdc = false
    dns_lookup_realm = false
    dns_canonicalize_hostname = false
    rdns = false
    qualify_shortname = ""
    udp_preference_limit = 1
[realms]
    ${REALM} = {
      kdc = 127.0.0.1:${port}
    }
`;
  write({
    'krb5.conf': config,
    'kdc.conf': `[realms]
      ${REALM} = {
        kdc_listen = 127.0.0.1:${port}
        kdc_tcp_listen = 127.0.0.1:${port}
        database_name = ${folder}/database
        key_stash_file = ${folder}/stash
      }`,
  });
  const env = { KRB5_CONFIG: `${folder}/krb5.conf`, KRB5_KDC_PROFILE: `${folder}/kdc.conf` };
  const keytab = (principal) => `${folder}/${principal.replace('/', '-')}.keytab`;
  tool('kdb5_util', ['create', '-s', '-P', 'master-key'], { env });
  const commands = [
    `addprinc -pw ${PASSWORD} ${USER}`,
    'addprinc -randkey HTTP/localhost',
    'addprinc -randkey kafka/127.0.0.1',
    // The keytab of a user whose password has since changed.
    `addprinc -pw former retired\nktadd -norandkey -k ${keytab('retired')} retired\ncpw -pw present retired`,
    ...[USER, 'HTTP/localhost', 'kafka/127.0.0.1'].map((name) => `ktadd -norandkey -k ${keytab(name)} ${name}`),
  ];
  tool('kadmin.local', [], { env, input: commands.join('\n') });
  const daemon = await startDaemon('krb5kdc', ['-n'], { folder, port, env });
  let caches = 0;
  const emptyCache = () => `FILE:${folder}/cache-${caches++}`;
  return {
    ...daemon,
    config,
    configFile: env.KRB5_CONFIG,
    keytab,
    emptyCache,
    /** The name of a ticket cache that the user has logged in to. */
    kinit() {
      const cache = emptyCache();
      tool('kinit', ['-c', cache, USER], { env, input: PASSWORD });
      return cache;
    },
  };
}
