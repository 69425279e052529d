// Runs Java classes on Apache Kafka's class path.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { delimiter } from 'node:path';
import { text } from 'node:stream/consumers';
import { kafkaClassPath } from './jars.mjs';

// These JVMs live for minutes: start-up time and memory matter more than peak speed.
export const QUICK_START = ['-Xms64m', '-Xmx512m', '-XX:+UseSerialGC', '-XX:TieredStopAtLevel=1', '-XX:-UsePerfData'];
const LOGGING = ['defaultLogLevel=warn', 'showDateTime=true', 'dateTimeFormat=HH:mm:ss.SSS'];

/**
 * Starts `main`, a class name or the path of a single .java file, and returns the child process.
 * Logs go to stderr. `classPath` adds entries; `jvmOptions` come last, so they win.
 */
export function spawnJava(main, args = [], { jvmOptions = [], classPath = [], env } = {}) {
  const logging = LOGGING.map((setting) => `-Dorg.slf4j.simpleLogger.${setting}`);
  const path = [kafkaClassPath(), ...classPath].join(delimiter);
  const options = [...QUICK_START, '-Dfile.encoding=UTF-8', ...logging, ...jvmOptions];
  return spawn('java', [...options, '-cp', path, main, ...args], { env: { ...process.env, ...env } });
}

/** Runs `main` to its end with `input` on stdin. Resolves with its stdout; rejects with its output if it fails. */
export async function runJava(main, args = [], { input, ...options } = {}) {
  const child = spawnJava(main, args, options);
  // A program that exits without reading is judged by its exit code.
  child.stdin.on('error', () => {}).end(input);
  const [stdout, stderr, [code]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, 'close')]);
  if (code !== 0) throw new Error(`${main} exited with ${code}:\n${stdout}${stderr}`);
  return stdout;
}
