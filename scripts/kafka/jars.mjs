// Apache Kafka's jars, fetched once from Maven Central into .cache/.
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, mkdtempSync, readFileSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

const pom = fileURLToPath(new URL('pom.xml', import.meta.url));
const cache = fileURLToPath(new URL('../../.cache', import.meta.url));
const jars = join(cache, `kafka-${createHash('sha256').update(readFileSync(pom)).digest('hex').slice(0, 12)}`);

export const hasJars = () => existsSync(jars);

/** The class path of the broker, its tools and Connect. Fetches the jars if they are missing. */
export function kafkaClassPath() {
  if (!hasJars()) fetchJars();
  return join(jars, '*');
}

function fetchJars() {
  mkdirSync(cache, { recursive: true });
  // Filled aside and renamed, so that an interrupted download is never taken for a whole one.
  const partial = mkdtempSync(join(cache, 'partial-'));
  const goal = 'org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies';
  try {
    execFileSync('mvn', ['-B', '-q', '-f', pom, goal, '-DincludeScope=runtime', `-DoutputDirectory=${partial}`], {
      stdio: 'pipe',
    });
    renameSync(partial, jars);
  } catch (cause) {
    if (hasJars()) return;
    const reason = cause.code === 'ENOENT' ? 'Maven (mvn) is not installed' : `${cause.stdout ?? cause.message}`;
    throw new Error(`Cannot fetch Apache Kafka from Maven Central: ${reason.trim().split('\n')[0]}`, { cause });
  } finally {
    rmSync(partial, { recursive: true, force: true });
  }
}
