// A real schema registry for tests: Apicurio Registry, fetched once from Maven Central into .cache/.
import { spawn } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { attempt, root, say } from '../setup/commands.mjs';
import { QUICK_START } from './java.mjs';

const [NAME, VERSION] = ['apicurio-registry-app', '2.3.1.Final'];
const cache = join(root, '.cache');
const folder = join(cache, `${NAME}-${VERSION}`);

export const hasRegistry = () => existsSync(folder);

/** Returns what is still missing. */
export function installRegistry() {
  if (hasRegistry()) return [];
  say('fetching Apicurio Registry from Maven Central');
  mkdirSync(cache, { recursive: true });
  // Filled aside and renamed, so that an interrupted download is never taken for a whole one.
  const partial = mkdtempSync(join(cache, 'partial-'));
  const goal = 'org.apache.maven.plugins:maven-dependency-plugin:3.8.1:unpack';
  const args = [
    '-B',
    '-q',
    goal,
    `-Dartifact=io.apicurio:${NAME}:${VERSION}:tar.gz:all`,
    `-Dproject.basedir=${partial}`,
  ];
  if (attempt('mvn', [...args, `-DoutputDirectory=${partial}`], { cwd: partial })) renameSync(partial, folder);
  rmSync(partial, { recursive: true, force: true });
  return hasRegistry() ? [] : [{ what: 'Apicurio Registry', command: 'npm run setup -- kafka' }];
}

/** Starts it with its schemas in memory. `url` is where it has the API of Confluent's Schema Registry. */
export function spawnRegistry(port) {
  const address = ['-Dquarkus.http.host=127.0.0.1', `-Dquarkus.http.port=${port}`];
  const server = spawn('java', [...QUICK_START, ...address, '-jar', join(folder, `${NAME}-${VERSION}-runner.jar`)]);
  return { server, url: `http://127.0.0.1:${port}/apis/ccompat/v6` };
}
