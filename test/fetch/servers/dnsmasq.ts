import { freePort } from '../../support/broker.js';
import { serverFolder, startDaemon } from './daemon.js';

/** A name server that knows only what `options` tell it. It denies other names in `.test`, and refuses the rest. */
export async function startDnsmasq(options) {
  const { folder, write } = serverFolder();
  const port = await freePort();
  const alone = ['no-resolv', 'no-hosts', 'listen-address=127.0.0.1', 'bind-interfaces', `port=${port}`];
  write({ 'dnsmasq.conf': [...alone, 'local=/test/', ...options].join('\n') });
  const daemon = await startDaemon('dnsmasq', ['--no-daemon', '--conf-file=dnsmasq.conf'], { folder, port });
  return { ...daemon, address: `127.0.0.1:${port}` };
}
