import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { root } from '../support/commands.js';

export const filesIn = (folder, extension) =>
  readdirSync(join(root, folder), { recursive: true })
    .filter((name) => name.endsWith(extension))
    .map((name) => join(folder, name));

export const pages = ['README.md', 'CHANGELOG.md', ...filesIn('docs', '.md')];

export const textOf = (path) => readFileSync(join(root, path), 'utf8');

/** A fenced block, indented or not: its language and its code. */
export const FENCED = /^[ \t]*```(\w*)[^\n]*\n([\s\S]*?)^[ \t]*```/gm;
