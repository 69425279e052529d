// Builds the model web inside the namespaces that web.mjs made, and runs `measure.mjs` there with the same arguments.
// Each name has a loopback address. Half of the hosts close every connection, and half keep it for 75 s.
import assert from 'node:assert/strict';
import { execFileSync, spawn } from 'node:child_process';
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { existsSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { networkInterfaces, tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';

const isolated = process.pid === 1 && Object.keys(networkInterfaces()).length === 0;
assert(isolated, 'This replaces files in /etc, so it runs only in its own namespaces');

const DNS_MS = 20;
const TTL_SECONDS = 300;
const [name, json] = process.argv.slice(2);
const { replyMs, ...options } = JSON.parse(json);

const folder = mkdtempSync(join(tmpdir(), 'rss-web-'));
process.on('exit', () => rmSync(folder, { recursive: true }));
const inFolder = { cwd: folder, env: { PATH: `${process.env.PATH}:/usr/sbin:/sbin` } };
const run = (line) => execFileSync(line.split(' ')[0], line.split(' ').slice(1), { ...inFolder, stdio: 'pipe' });
const write = (file, text) => writeFileSync(join(folder, file), text);

async function startDns() {
  const etc = {
    'resolv.conf': 'nameserver 127.0.0.1',
    hosts: '127.0.0.1 localhost',
    'nsswitch.conf': 'hosts: files dns',
  };
  for (const [file, line] of Object.entries(etc)) {
    write(file, `${line}\n`);
    run(`mount --bind ${file} /etc/${file}`);
  }
  // Its socket would lead the system's resolver out of the namespace.
  if (existsSync('/var/run/nscd')) run('mount -t tmpfs none /var/run/nscd');
  const server = createSocket('udp4', (query, { port, address }) => {
    const end = query.indexOf(0, 12) + 5;
    const host = Number.parseInt(query.toString('latin1', 14, 13 + query[12]), 10);
    const wantsIPv4 = query.readUInt16BE(end - 4) === 1;
    const head = Buffer.of(query[0], query[1], 0x81, 0x80, 0, 1, 0, Number(wantsIPv4), 0, 0, 0, 0);
    const record = Buffer.of(0xc0, 12, 0, 1, 0, 1, 0, 0, TTL_SECONDS >> 8, TTL_SECONDS, 0, 4, 127, 1, host >> 8, host);
    const answer = [head, query.subarray(12, end), ...(wantsIPv4 ? [record] : [])];
    setTimeout(() => server.send(answer, port, address), DNS_MS);
  });
  await once(server.bind(53, '127.0.0.1'), 'listening');
}

async function startNginx() {
  const issue = 'openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2';
  run(`${issue} -keyout ca.key -out ca.pem -subj /CN=ca`);
  const names = '-addext subjectAltName=DNS:*.closing.test,DNS:*.keeping.test';
  run(`${issue} -keyout site.key -out site.pem -subj /CN=site -CA ca.pem -CAkey ca.key ${names}`);
  const items = Array.from({ length: options.items }, (_, n) => `<item><guid>${n}</guid><title>${n}</title></item>`);
  write('feed.xml', `<rss version="2.0"><channel><title>Feed</title>${items.join('')}</channel></rss>`);
  // nginx cannot wait by itself, but it can ask leave of a server that does.
  createServer({ keepAliveTimeout: 0 }, (_, response) => setTimeout(() => response.end(), replyMs)).listen(
    81,
    '127.0.0.1',
  );
  const site = (kind, seconds) => `server {
    listen 443 ssl; server_name *.${kind}.test; keepalive_timeout ${seconds};
    location / { ${replyMs ? 'auth_request /wait;' : ''} try_files /feed.xml =404; }
    location = /wait { proxy_pass http://wait; proxy_http_version 1.1; proxy_set_header Connection ""; }
  }`;
  write(
    'nginx.conf',
    `daemon off; master_process off; user root; pid nginx.pid; events { worker_connections 16384; }
    http {
      ${['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map((kind) => `${kind}_temp_path tmp;`).join(' ')}
      access_log off; root .; default_type application/xml;
      ssl_certificate site.pem; ssl_certificate_key site.key; ssl_protocols TLSv1.2 TLSv1.3;
      upstream wait { server 127.0.0.1:81; keepalive 256; }
      ${site('closing', 0)} ${site('keeping', 75)}
    }`,
  );
  const nginx = spawn('nginx', ['-p', folder, '-c', 'nginx.conf', '-e', 'stderr'], { ...inFolder, stdio: 'inherit' });
  nginx.on('exit', () => process.exit(1));
  while (!existsSync(join(folder, 'nginx.pid'))) await sleep(20);
}

run('ip link set lo up');
await startDns();
await startNginx();
const origins = ['https://n#.closing.test', 'https://n#.keeping.test'];
const argv = [fileURLToPath(new URL('measure.mjs', import.meta.url)), name, JSON.stringify({ ...options, origins })];
const env = { NODE_EXTRA_CA_CERTS: join(folder, 'ca.pem') };
const [code] = await once(spawn(process.execPath, argv, { env, stdio: 'inherit' }), 'exit');
process.exit(code ?? 1);
