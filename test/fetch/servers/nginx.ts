import { freePort } from '../../support/broker.js';
import { PASSWORD, serverFolder, startDaemon, USER } from './daemon.js';

/** Serves `document` at /feed, /basic/feed and /bearer/feed, on a port for each kind of TLS and HTTP. */
export async function startNginx(document, { ca, server, chained, stranger }) {
  const { folder, write } = serverFolder();
  const own = 'ssl_certificate server.pem; ssl_certificate_key server.key;';
  const kinds = {
    plain: '',
    tls: `${own} ssl_protocols TLSv1.2 TLSv1.3;`,
    selfSigned: 'ssl_certificate stranger.pem; ssl_certificate_key stranger.key;',
    noChain: 'ssl_certificate chained.pem; ssl_certificate_key chained.key;',
    mutual: `${own} ssl_protocols TLSv1.3; ssl_client_certificate ca.pem; ssl_verify_client on;`,
    both: own,
    http2Only: `${own} if ($http2 = "") { return 505; }`,
    http2Closing: `${own} keepalive_timeout 0; if ($http2 = "") { return 426; }`,
    plainHttp2: '',
    tls12: `${own} ssl_protocols TLSv1.2;`,
    tls11: `${own} ssl_protocols TLSv1.1; ssl_ciphers DEFAULT:@SECLEVEL=0;`,
  };
  const ports = {};
  for (const kind of Object.keys(kinds)) ports[kind] = await freePort();
  const servers = Object.entries(kinds).map(
    ([kind, tls]) => `server {
      listen 127.0.0.1:${ports[kind]} ${tls && 'ssl'} ${/both|http2/i.test(kind) ? 'http2' : ''}; ${tls}
      location /basic/ { auth_basic feeds; auth_basic_user_file users; alias ${folder}/www/; }
      location /bearer/ { if ($http_authorization != "Bearer ${PASSWORD}") { return 401; } alias ${folder}/www/; }
      location = /to-tls { return 302 https://127.0.0.1:${ports.tls}/feed; }
      location = /to-mutual { return 302 https://127.0.0.1:${ports.mutual}/feed; }
      location = /to-other-host { return 302 https://localhost:${ports.selfSigned}/feed; }
    }`,
  );
  write({
    'www/feed': document,
    users: `${USER}:{PLAIN}${PASSWORD}\n`,
    'ca.pem': ca,
    'server.pem': server.cert,
    'server.key': server.key,
    'chained.pem': chained.cert,
    'chained.key': chained.key,
    'stranger.pem': stranger.cert,
    'stranger.key': stranger.key,
    'nginx.conf': `daemon off; master_process off; pid nginx.pid; events {}
      http {
        ${['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map((name) => `${name}_temp_path tmp;`).join(' ')}
        access_log off; root www; default_type application/xml;
        gzip on; gzip_types *; gzip_min_length 1;
        add_header X-Tls $ssl_protocol; add_header X-Resumed $ssl_session_reused; add_header X-Name $ssl_server_name;
        add_header X-Client $ssl_client_s_dn; add_header X-Connection $connection;
        add_header X-Protocol $server_protocol;
        ${servers.join('\n')}
      }`,
  });
  const args = ['-p', folder, '-c', 'nginx.conf', '-e', 'server.log'];
  const daemon = await startDaemon('nginx', args, { folder, port: ports.tls11 });
  const url = (kind, path = '/feed', host = '127.0.0.1') =>
    `${kind.startsWith('plain') ? 'http' : 'https'}://${host}:${ports[kind]}${path}`;
  return { ...daemon, url };
}
