import { createReadStream, existsSync } from 'node:fs';
import { extname, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { decodeBuffer } from 'encoding-sniffer';
import { isRecord, kafkaSchema, kafkaSecrets, sourceSchema } from '../config/entry-points.js';
import type { KafkaOptions, RssSourceConfig } from '../index.js';
import { messageOf } from '../runtime/errors.js';
import { parseData } from './data-file.js';
import type { RunOptions } from './run-options.js';
import { type Session, usageError } from './session.js';
import { brokersIn, type Options, typedConfig } from './typed.js';

const DATA = ['.yaml', '.yml', '.json'];
const SCRIPTS = ['.js', '.mjs', '.cjs'];
const DEFAULT_FILE = 'kafka-rss-source.config';
const CONFIG_MIB = 16;
export const CONFIG_VARIABLE = 'KAFKA_RSS_SOURCE_CONFIG';

/** `-` is standard input. */
export async function readInput({ io }: Session, file: string, mostMiB: number): Promise<Buffer> {
  const mostBytes = mostMiB * 1024 * 1024;
  const chunks: Buffer[] = [];
  let bytes = 0;
  try {
    for await (const chunk of file === '-' ? io.stdin : createReadStream(resolve(io.cwd, file))) {
      chunks.push(Buffer.from(chunk));
      bytes += chunk.length;
      if (bytes > mostBytes) break;
    }
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    throw usageError(`Cannot read ${file}: ${code === 'ENOENT' ? 'there is no such file' : code}`);
  }
  if (bytes > mostBytes) throw usageError(`Cannot read ${file}: it is larger than ${mostMiB} MiB`);
  return Buffer.concat(chunks);
}

/** UTF-8, or the UTF-16 that Windows tools write. */
export const textOf = (bytes: Buffer) => decodeBuffer(bytes, { maxBytes: 3, defaultEncoding: 'utf-8' });

async function importConfig({ io }: Session, file: string): Promise<unknown> {
  const path = resolve(io.cwd, file);
  if (!existsSync(path)) throw usageError(`Cannot read ${file}: there is no such file`);
  try {
    const { default: config } = await import(pathToFileURL(path).href);
    return await (typeof config === 'function' ? config() : config);
  } catch (error) {
    // These two quote a word of the file, such as a password that lacks its quotes.
    const quotes = error instanceof SyntaxError || error instanceof ReferenceError;
    throw usageError(
      `Cannot load ${file}: ${quotes ? `${error.name}. Run it with node to see where` : messageOf(error)}`,
    );
  }
}

async function readConfig(session: Session, file: string): Promise<[Options, RunOptions]> {
  const extension = extname(file).toLowerCase();
  const isScript = SCRIPTS.includes(extension);
  if (!isScript && !DATA.includes(extension)) {
    throw usageError(`The name of a config must end in one of ${[...DATA, ...SCRIPTS].join(' ')}`);
  }
  const config = isScript
    ? await importConfig(session, file)
    : parseData(textOf(await readInput(session, file, CONFIG_MIB)), file, session.io.env);
  if (!isRecord(config))
    throw usageError(`${file} must ${isScript ? 'export as default' : 'hold'} an object of options`);
  const { $schema, alerts, slas, archive, setup, ...options } = isScript ? config : typedConfig(config);
  const format = sourceSchema.shape.format.safeParse(options.format).success ? undefined : options.format;
  if (format !== undefined) delete options.format;
  const more = { alerts, slas, archive, setup, format };
  if (Object.values(more).every((value) => value === undefined)) return [options, {}];
  return [options, (await import('./run-options.js')).checkRunOptions(more, !isScript)];
}

function findConfig({ io, options }: Session): string | undefined {
  const named = options.config ?? (io.env[CONFIG_VARIABLE] || undefined);
  if (named !== undefined) return named;
  const files = [...DATA, ...SCRIPTS].map((extension) => DEFAULT_FILE + extension);
  const found = files.filter((file) => existsSync(resolve(io.cwd, file)));
  if (found.length > 1) throw usageError(`There are ${found.join(' and ')}; name one with --config`);
  return found[0];
}

/** The source's config, with `--name` and `--brokers` laid over it, which the library checks; and what only `run` uses. */
export async function loadFile(session: Session): Promise<[RssSourceConfig, RunOptions]> {
  const { name, brokers, verbose } = session.options;
  const file = findConfig(session);
  if (file === undefined && !(name && brokers)) {
    throw usageError(`There is no ${DEFAULT_FILE}.yaml, .json or .js here. Give --config, or --name and --brokers`);
  }
  const [config, runOptions] =
    file === undefined ? [{}, {}] : await session.wait(`Loading ${file}`, () => readConfig(session, file));
  if (name !== undefined) config.name = name;
  if (brokers !== undefined) config.kafka = { ...Object(config.kafka), brokers: brokersIn(brokers) };
  if (kafkaSchema.safeParse(config.kafka).success) session.terminal.hide(kafkaSecrets(config.kafka as KafkaOptions));
  if (verbose) config.logger = session.terminal.logger('debug');
  return [config as unknown as RssSourceConfig, runOptions];
}

export const loadConfig = async (session: Session) => (await loadFile(session))[0];
