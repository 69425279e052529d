import { access, mkdir, open, readdir, rename, rm, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { endOfFolder } from './periods.js';

/** Appends to files that no other process writes. */
export class Appender {
  /** The size of each file before an append that failed, which may have left half a line. */
  readonly #wholeUpTo = new Map<string, number>();

  /** Resolves once the bytes are on disk. After a rejection, the next append replaces whatever got through. */
  async append(path: string, bytes: Uint8Array): Promise<void> {
    await mkdir(dirname(path), { recursive: true });
    const file = await open(path, 'a');
    try {
      const { size } = await file.stat();
      const whole = Math.min(size, this.#wholeUpTo.get(path) ?? size);
      this.#wholeUpTo.set(path, whole);
      if (whole < size) await file.truncate(whole);
      await file.appendFile(bytes);
      await file.datasync();
    } finally {
      await file.close();
    }
    this.#wholeUpTo.delete(path);
  }
}

export const exists = (path: string) =>
  access(path).then(
    () => true,
    () => false,
  );

/** `writer` tells apart the processes that may write the same file. */
export async function writeWhole(path: string, bytes: Uint8Array, writer: string): Promise<void> {
  await mkdir(dirname(path), { recursive: true });
  await writeFile(`${path}.${writer}.tmp`, bytes);
  await rename(`${path}.${writer}.tmp`, path);
}

/** Deletes the archive's folders whose period ended by `limit`, and nothing else. */
export async function removeFoldersBefore(root: string, limit: number): Promise<void> {
  for (const entry of await readdir(root, { withFileTypes: true })) {
    const end = entry.isDirectory() ? endOfFolder(entry.name) : undefined;
    if (end !== undefined && end <= limit) await rm(join(root, entry.name), { recursive: true, force: true });
  }
}
