// Programs and libraries from the operating system, by their Debian package names.
import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { attempt, probe, root, say } from './commands.mjs';

const searchPath = [...(process.env.PATH ?? '').split(delimiter), '/usr/sbin', '/sbin'];
const isOnPath = (name) => searchPath.some((directory) => existsSync(join(directory, name)));

/** A program counts as present however it was installed. `services` are those that its package would enable. */
const program = (name, command, ...services) => ({ name, services, isPresent: () => isOnPath(command) });

/** Only dpkg knows of these; elsewhere they are assumed present, and whatever needs them reports the rest. */
const debian = (name, ...services) => ({
  name,
  services,
  isPresent: () => !isOnPath('dpkg-query') || /^Status: .* installed$/m.test(probe('dpkg-query', ['-s', name]) ?? ''),
});

export const JAVA = {
  name: 'default-jdk-headless',
  label: 'Java 17 or later',
  services: [],
  isPresent: () => Number(probe('java', ['-version'])?.match(/version "(\d+)/)?.[1]) >= 17,
};

export const MAVEN = program('maven', 'mvn');

export const COMPILER = [program('g++', 'g++'), program('make', 'make'), program('python3', 'python3')];

export const KAFKA_HEADERS = ['libssl-dev', 'zlib1g-dev', 'libsasl2-dev', 'libzstd-dev', 'liblz4-dev'].map((name) =>
  debian(name),
);

export const KERBEROS_HEADERS = [debian('libkrb5-dev')];

export const TEST_SERVERS = [
  program('git', 'git'),
  program('kcat', 'kcat'),
  { name: 'python3-pip', services: [], isPresent: () => probe('python3', ['-m', 'pip', '--version']) !== undefined },
  program('openssl', 'openssl'),
  program('gnutls-bin', 'gnutls-serv'),
  program('nginx-light', 'nginx', 'nginx'),
  program('dnsmasq-base', 'dnsmasq'),
  program('iproute2', 'ip'),
  program('apache2', 'apache2', 'apache2', 'apache-htcacheclean'),
  program('apache2-utils', 'htdigest'),
  program('squid', 'squid', 'squid'),
  program('microsocks', 'microsocks', 'microsocks'),
  program('dante-server', 'danted', 'danted'),
  program('redis-server', 'redis-server', 'redis-server'),
  program('prometheus', 'promtool', 'prometheus'),
  program('krb5-kdc', 'krb5kdc', 'krb5-kdc'),
  program('krb5-admin-server', 'kadmin.local', 'krb5-admin-server'),
  program('krb5-user', 'kinit'),
  program('winbind', 'ntlm_auth', 'winbind'),
  debian('postgresql', 'postgresql'),
  debian('libapache2-mod-auth-gssapi'),
  debian('gss-ntlmssp'),
  debian('libsasl2-modules'),
  debian('libsasl2-modules-gssapi-mit'),
];

/** Installs those of the packages that are missing, and returns what is still missing. */
export function installSystemPackages(packages) {
  const absent = (list) => list.filter(({ isPresent }) => !isPresent());
  const wanted = absent(packages);
  if (wanted.length === 0) return [];
  if (isOnPath('apt-get')) installWithApt(wanted);
  const missing = absent(wanted);
  if (missing.length === 0) return [];
  const what = missing.map(({ name, label }) => label ?? name).join(', ');
  const command = `sudo apt-get install --no-install-recommends ${missing.map(({ name }) => name).join(' ')}`;
  return [{ what: isOnPath('apt-get') ? what : `${what} (the command is Debian's)`, command }];
}

function installWithApt(packages) {
  const names = packages.map(({ name }) => name).join(' ');
  const services = packages.flatMap((entry) => entry.services).join(' ');
  const args = [join(root, 'scripts/setup/apt-install.sh'), names, services];
  say(`installing ${names}`);
  if (process.getuid() === 0) attempt('sh', args);
  // sudo may ask for a password only where someone can type it.
  else if (isOnPath('sudo')) attempt('sudo', [...(process.stdin.isTTY ? [] : ['-n']), 'sh', ...args]);
}
