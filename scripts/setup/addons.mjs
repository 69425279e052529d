// The two native addons: a prebuilt binary where one can be had, else a build from their bundled source.
import { cpSync, existsSync, readFileSync, realpathSync, rmSync } from 'node:fs';
import { createRequire } from 'node:module';
import { delimiter, dirname, join } from 'node:path';
import { attempt, probe, root, say } from './commands.mjs';
import { COMPILER, installSystemPackages, KAFKA_HEADERS, KERBEROS_HEADERS } from './system-packages.mjs';

const KAFKA = '@confluentinc/kafka-javascript';

const holds = (expression) => probe(process.execPath, ['-e', `process.exit(${expression} ? 0 : 1)`]) !== undefined;

/** The prebuilt binary has no Kerberos, so `gssapi` always means a build. Returns what is still missing. */
export function installKafkaAddon({ gssapi }) {
  const feature = gssapi ? 'sasl_gssapi' : 'ssl';
  const works = () => holds(`require('${KAFKA}').features.includes('${feature}')`);
  if (works()) return [];
  if (!gssapi && downloadKafkaAddon() && works()) return [];
  // The static build downloads OpenSSL and others itself; the dynamic one uses the system's.
  return rebuild(KAFKA, KAFKA_HEADERS, { CKJS_LINKING: 'dynamic', npm_config_build_from_source: 'true' }, works);
}

/** The package's own install script would go on to a static build when the download fails. */
function downloadKafkaAddon() {
  if (process.env.npm_config_build_from_source) return false;
  const cwd = join(root, 'node_modules', KAFKA);
  const installer = createRequire(join(cwd, 'package.json')).resolve('@mapbox/node-pre-gyp/bin/node-pre-gyp');
  return attempt(process.execPath, [installer, 'install', '--update-binary'], { cwd, showFailure: false });
}

/** Returns what is still missing. */
export function installKerberosAddon() {
  // The package loads its addon on first use.
  const works = () => holds("require('kerberos/build/Release/kerberos.node')");
  return works() ? [] : rebuild('kerberos', KERBEROS_HEADERS, {}, works);
}

function rebuild(name, headers, settings, works) {
  const missing = installSystemPackages([...COMPILER, ...headers]);
  if (missing.length > 0) return missing;
  say(`building ${name}, which can take a few minutes`);
  // JOBS makes librdkafka's build race with its own configure step.
  const { JOBS, npm_config_jobs, ...env } = process.env;
  if (attempt('npm', ['rebuild', name], { env: { ...env, ...headersOf(process.execPath), ...settings } }) && works())
    return [];
  const prefix = Object.entries(settings).map(([key, value]) => `${key}=${value} `);
  return [{ what: `the addon of ${name}`, command: `${prefix.join('')}npm rebuild ${name}` }];
}

/** Most installations of Node carry its headers, which spares node-gyp a download. Conda's keep libuv's one folder up. */
function headersOf(node) {
  const prefix = join(realpathSync(node), '../..');
  if (!existsSync(join(prefix, 'include/node/node.h'))) return {};
  return { npm_config_nodedir: prefix, CXXFLAGS: `${process.env.CXXFLAGS ?? ''} -idirafter ${prefix}/include` };
}

/** Where `installKafkaBinding` builds for the Node of that ABI. */
export const bindingFolder = (abi) => join(root, `.cache/kafka-binding-${abi}`);

/**
 * Builds the Kafka addon for another Node, and returns what is still missing. It takes the librdkafka of the main build
 * and does not optimise, so it needs a fifth of the time.
 */
export function installKafkaBinding(node) {
  const client = join(root, 'node_modules', KAFKA);
  const cwd = bindingFolder(probe(node, ['-p', 'process.versions.modules + ""']).trim());
  const manifestIn = (folder) => readFileSync(join(folder, 'package.json'), 'utf8');
  const isBuilt = () => existsSync(join(cwd, 'build/Release/confluent-kafka-javascript.node'));
  if (isBuilt() && manifestIn(cwd) === manifestIn(client)) return [];
  say(`building ${KAFKA} for ${node}`);
  rmSync(cwd, { recursive: true, force: true });
  for (const name of ['src', 'util', 'binding.gyp', 'package.json']) {
    cpSync(join(client, name), join(cwd, name), { recursive: true });
  }
  const headers = headersOf(node);
  const env = {
    ...process.env,
    ...headers,
    PATH: dirname(node) + delimiter + process.env.PATH,
    BUILD_LIBRDKAFKA: '0',
    CXXFLAGS: `${headers.CXXFLAGS ?? ''} -O0 -I${client}/build/deps/include/librdkafka`,
    LDFLAGS: `-L${client}/build/deps`,
  };
  attempt('npm', ['exec', '--call', 'node-gyp rebuild --jobs max'], { cwd, env });
  return isBuilt() ? [] : [{ what: `the addon of ${KAFKA} for ${node}`, command: 'npm run setup -- node24' }];
}
