import { createHash, randomBytes } from 'node:crypto';
import { accessSync, constants, mkdirSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { HOUR } from '../../runtime/clock.js';
import { messageOf, RssSourceError } from '../../runtime/errors.js';
import { createLog } from '../../runtime/log.js';
import type { FetchedDocument } from '../../types/events.js';
import type { RssSource } from '../../types/source.js';
import { attach, withinClosingTime } from '../attach.js';
import { checkOptions } from '../options.js';
import { removeFoldersBefore } from './files.js';
import { type ArchiveOptions, archiveSchema } from './options.js';
import { folderOf } from './periods.js';
import { type ArchiveLine, WriteQueue } from './write-queue.js';

/** A running archive. It stops with its source. */
export interface Archive {
  /** Resolves once the copies that were waiting are on disk, or logged as lost. */
  stop(): Promise<void>;
}

const lineOf = (value: object) => Buffer.from(`${JSON.stringify(value)}\n`);

function createRoot(directory: string, name: string): string {
  const root = resolve(directory, encodeURIComponent(name).replace(/^\./, '%2E'));
  try {
    mkdirSync(root, { recursive: true });
    accessSync(root, constants.W_OK);
    return root;
  } catch (cause) {
    throw new RssSourceError('config', `Invalid config: keepArchive.directory: ${messageOf(cause)}`, { cause });
  }
}

/**
 * Keeps a copy of every record that the source commits, as JSON Lines in dated folders, whatever the `format`. Replicas
 * may share the directory. A slow disk delays a commit by at most `stopTimeoutMs`; a failing one is tried every 5 s.
 *
 * A line of `records-<run>.jsonl` is `{ at, topic, key, value, headers }`. A line of `documents-<run>.jsonl` is
 * `{ at, url, outcome, contentType, file }`, where `file` is `documents/<digest>.<outcome>`.
 */
export function keepArchive(source: RssSource, options: ArchiveOptions): Archive {
  const checked = checkOptions('keepArchive', archiveSchema, options);
  const { period, retentionMs, clock } = checked;
  const log = createLog(checked.logger);
  const root = createRoot(checked.directory, source.name);
  // Files of its own for each run, so that replicas can share a volume and a crash tears only a file's last line.
  const writer = `${new Date(clock.now()).toISOString().replace(/[-:]|\.\d+/g, '')}-${randomBytes(4).toString('hex')}`;
  const queue = new WriteQueue({ maxBytes: checked.maxPendingBytes, writer, clock, log });
  let holding = false;

  function keep(file: string, entryIn: (folder: string, at: string) => ArchiveLine): void {
    const now = clock.now();
    const folder = join(root, folderOf(period, now));
    queue.push(join(folder, `${file}-${writer}.jsonl`), entryIn(folder, new Date(now).toISOString()));
    const { behind } = queue;
    if (!behind || holding) return;
    holding = true;
    source.hold(behind);
    queueMicrotask(() => (holding = false));
  }

  const document = ({ url, outcome, contentType, body }: FetchedDocument) =>
    keep('documents', (folder, at) => {
      const file = `documents/${createHash('sha256').update(url).update(body).digest('hex').slice(0, 32)}.${outcome}`;
      return { line: lineOf({ at, url, outcome, contentType, file }), document: { path: join(folder, file), body } };
    });

  let sweeping: Promise<void> | undefined;
  let cancelSweep = () => {};
  function sweep(keepMs: number): void {
    cancelSweep = clock.after(HOUR, () => sweep(keepMs));
    sweeping ??= removeFoldersBefore(root, clock.now() - keepMs)
      .catch((error) => log.error(`Old folders of the archive cannot be deleted: ${messageOf(error)}`))
      .finally(() => (sweeping = undefined));
  }
  if (retentionMs !== undefined) sweep(retentionMs);

  const stop = attach(
    source,
    {
      item: (record) => keep('records', (_folder, at) => ({ line: lineOf({ at, ...record }) })),
      // The source only keeps hold of a document's bytes while someone listens.
      ...(checked.documents && { document }),
    },
    async () => {
      cancelSweep();
      await Promise.all([queue.close(), sweeping && withinClosingTime(sweeping)]);
    },
  );
  return { stop };
}
