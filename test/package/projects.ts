// Projects that install the package with a real package manager, by the commands that the docs give.
import { once } from 'node:events';
import { copyFileSync, cpSync, existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { dirname, join } from 'node:path';
import { expect, onTestFinished } from 'vitest';
import { bindingFolder } from '../../scripts/setup/addons.mjs';
import { binOf } from '../../scripts/setup/package-managers.mjs';
import { FENCED, pages, textOf } from '../docs/pages.js';
import { readTopic, sharedBrokers, uniqueName } from '../support/broker.js';
import { entryPoints, manifest, root, run, scratchFolder } from '../support/commands.js';
import { feedOf, serve } from '../support/feeds.js';

export const CLIENT = '@confluentinc/kafka-javascript';
export const SLOW = { timeout: 600_000 };

/** The one shell block of the docs that matches. */
export function documented(pattern) {
  const blocks = pages
    .filter((page) => page !== 'CHANGELOG.md')
    .flatMap((page) => [...textOf(page).matchAll(FENCED)])
    .filter(([, language, code]) => language === 'sh' && pattern.test(code));
  expect(blocks, `shell blocks that match ${pattern}`).toHaveLength(1);
  return blocks[0][2];
}

const installWith = (manager) => (manager.startsWith('pnpm') ? 'pnpm add' : 'npm install');

export const tarballCommands = (manager, tarball) =>
  documented(new RegExp(`^${installWith(manager)} .*\\.tgz`, 'm')).replace(/\S+\.tgz/, tarball);

export const gitCommands = (manager, { folder, commit }) =>
  documented(new RegExp(`^(?=.*^${installWith(manager)} ).*git\\+https:`, 'ms'))
    .replace(/git\+https:\S+\.git/, `git+file://${folder}`)
    .replace('COMMIT', commit);

export async function pack(destination) {
  await run('npm', ['pack', '--pack-destination', destination]);
  return join(destination, `${manifest.name}-${manifest.version}.tgz`);
}

/**
 * A repository of the working tree, so that uncommitted changes are what is tested. Installing every development
 * dependency takes most of a minute, so `only` can name the ones to keep.
 */
export async function snapshot(only?) {
  const folder = scratchFolder();
  for (const name of readdirSync(root)) {
    if (['.git', '.cache', 'node_modules', 'dist', 'build'].includes(name)) continue;
    cpSync(join(root, name), join(folder, name), { recursive: true });
  }
  if (only) {
    const devDependencies = Object.fromEntries(only.map((name) => [name, manifest.devDependencies[name]]));
    const pruned = { ...manifest, devDependencies, peerDependencies: {} };
    writeFileSync(join(folder, 'package.json'), JSON.stringify(pruned));
    await run('npm', ['install', '--package-lock-only', '--ignore-scripts', '--prefer-offline'], { cwd: folder });
  }
  const settings = ['user.name=test', 'user.email=test@example.org', 'commit.gpgsign=false'].flatMap((s) => ['-c', s]);
  const git = (...args) => run('git', [...settings, ...args], { cwd: folder });
  for (const args of [['init'], ['add', '.'], ['commit', '-m', 'Snapshot']]) await git(...args);
  return { folder, commit: (await git('rev-parse', 'HEAD')).stdout.trim() };
}

/** Stands in for GitHub, from which the addons' install scripts download. It has the Kafka addon that set-up built. */
export async function serveAddon() {
  const client = join(root, 'node_modules', CLIENT);
  const build = join([bindingFolder(process.versions.modules), client].find(existsSync), 'build');
  const folder = scratchFolder();
  await run('tar', ['-czf', join(folder, 'addon.tar.gz'), '-C', build, 'Release/confluent-kafka-javascript.node']);
  const mirror = { isUp: true, env: {} };
  const server = createServer(({ url }, response) => {
    if (mirror.isUp && url.includes(`-node-v${process.versions.modules}-`)) {
      response.end(readFileSync(join(folder, 'addon.tar.gz')));
    } else response.writeHead(404).end();
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => void server.close());
  const url = `http://127.0.0.1:${server.address().port}/`;
  // Debian's sh drops a variable with a dash in its name, so each Node process sets this one for itself.
  const preload = join(folder, 'mirror.cjs');
  writeFileSync(preload, `process.env['npm_config_confluent_kafka-javascript_binary_host_mirror'] = '${url}';`);
  mirror.env = {
    NODE_OPTIONS: `--require=${preload}`,
    npm_config_kerberos_binary_host: url,
    LD_LIBRARY_PATH: join(client, 'build/deps'),
  };
  return mirror;
}

/** An empty folder, on a machine that has `manager` and cannot compile an addon. */
export async function newProject(manager) {
  const [folder, machine] = [scratchFolder(), scratchFolder()];
  const mirror = await serveAddon();
  const env = {
    ...mirror.env,
    PATH: [machine, binOf(manager), dirname(process.execPath), process.env.PATH].join(':'),
    NODE_GYP_FORCE_PYTHON: join(machine, 'no-python'),
    // pnpm's store keeps what an install script made, and would give it to the next project.
    PNPM_HOME: machine,
    npm_config_prefer_offline: 'true',
    npm_config_audit: 'false',
    npm_config_yes: 'false',
  };
  // An install must leave the system alone, whatever the scripts for development do.
  const installers = ['apt-get', 'dpkg-query', 'sudo', 'mvn', 'java', 'micromamba'].map((name) => join(machine, name));
  for (const path of installers) writeFileSync(path, '#!/bin/sh\ntouch "$0.ran"\nexit 1\n', { mode: 0o755 });

  async function shell(commands) {
    const result = await run('sh', ['-ec', commands], { cwd: folder, env });
    expect(installers.filter((path) => existsSync(`${path}.ran`))).toEqual([]);
    return result;
  }

  const site = await serve({ '/feed': feedOf('ba') });
  async function poll(config) {
    copyFileSync(join(root, 'test/package/host.cjs'), join(folder, 'host.cjs'));
    const args = ['host.cjs', JSON.stringify({ feeds: [site.url()], ...config }), ...entryPoints];
    return JSON.parse((await run(process.execPath, args, { cwd: folder, env })).stdout);
  }
  const pollIntoKafka = (name = uniqueName('installed')) =>
    poll({ name, topic: name, kafka: { brokers: sharedBrokers(), offsetsTopic: { partitions: 1 } } });

  return {
    ...{ folder, mirror, site, shell, poll },
    async expectToDeliver() {
      const topic = uniqueName('installed');
      expect(await pollIntoKafka(topic)).toEqual({ emitted: 2 });
      const records = await readTopic(sharedBrokers(), topic);
      expect(records.map(({ value }) => JSON.parse(value).id).sort()).toEqual(['a', 'b']);
    },
    /** The command that the error for a missing client gives. */
    async advice() {
      const { error } = await pollIntoKafka();
      expect(error).toMatch(/^The Kafka client is missing or was not built/);
      return error.match(/Run "(.+?)"/)[1];
    },
    /** Leaves a binary that cannot be loaded, as an upgrade of Node does. */
    spoilAddon() {
      const binary = join(folder, 'node_modules', CLIENT, 'build/Release/confluent-kafka-javascript.node');
      rmSync(binary);
      writeFileSync(binary, 'for another Node');
    },
  };
}
