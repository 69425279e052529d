import { readFileSync } from 'node:fs';
import { freePort } from '../../support/broker.js';
import { PASSWORD, serverFolder, startDaemon, USER } from './daemon.js';
import { digestLine } from './squid.js';

const MODULES =
  'mpm_event authn_core authn_file authz_core authz_user auth_digest auth_gssapi alias headers brotli filter';

/** Serves `document` at /digest/feed, /ntlm/feed, /brotli/feed and, given a KDC, /negotiate/feed. */
export async function startApache(document, kdc) {
  const { folder, write } = serverFolder();
  const port = await freePort();
  const load = (name) => `LoadModule ${name}_module /usr/lib/apache2/modules/mod_${name}.so`;
  const location = (name, ...lines) => [`Alias /${name} ${folder}/www`, `<Location /${name}>`, ...lines, '</Location>'];
  const guarded = (name, ...lines) => location(name, 'AuthName feeds', 'Require valid-user', ...lines);
  write({
    'www/feed': document,
    'digest-users': digestLine('feeds') + digestLine('feeds', 'Jäsøn'),
    'ntlm-users': `NEWS:${USER}:${PASSWORD}\nNEWS:other:pässwörd€\n`,
    keytab: kdc ? readFileSync(kdc.keytab('HTTP/localhost')) : '',
    'krb5.conf': kdc?.config ?? '',
    'httpd.conf': [
      ...MODULES.split(' ').map(load),
      `ServerName localhost\nListen 127.0.0.1:${port}\nPidFile httpd.pid\nErrorLog server.log\nDefaultRuntimeDir .`,
      `DocumentRoot ${folder}/www\nStartServers 1\nHeader set X-User "expr=%{REMOTE_USER}"`,
      ...location('brotli', 'SetOutputFilter BROTLI_COMPRESS'),
      ...guarded('digest', 'AuthType Digest', `AuthUserFile ${folder}/digest-users`),
      ...guarded('ntlm', 'AuthType GSSAPI', 'GssapiAllowedMech ntlmssp', 'GssapiConnectionBound On'),
      ...guarded(
        'negotiate',
        'AuthType GSSAPI',
        'GssapiAllowedMech krb5',
        'GssapiConnectionBound On',
        `GssapiCredStore keytab:${folder}/keytab`,
      ),
    ].join('\n'),
  });
  const env = { NTLM_USER_FILE: `${folder}/ntlm-users`, KRB5_CONFIG: `${folder}/krb5.conf`, KRB5RCACHEDIR: folder };
  const daemon = await startDaemon('apache2', ['-d', folder, '-f', 'httpd.conf', '-DFOREGROUND'], {
    folder,
    port,
    env,
  });
  return { ...daemon, url: (path) => `http://localhost:${port}${path}` };
}
