// All output passes through here, so that no text of a feed, a file or an argument can drive the terminal.

import { createRedact } from '../config/entry-points.js';
import type { Logger } from '../index.js';
import { type About, TAKES_ABOUT } from '../runtime/log.js';
import { unicodeEscape } from '../runtime/text.js';
import { cut, cutUrls, stringWidth, wrap } from './fit.js';

/** Standard output or standard error. */
export interface Output {
  write(text: string): unknown;
  isTTY?: boolean;
  columns?: number;
}

export type Cell = string | number | null | undefined;

/** One line of standard error that tells how far some long work is. */
export interface Progress {
  update(text: string): void;
  end(): void;
}

const UNSAFE = /[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu;
const GAP = '  ';
const NARROWEST_COLUMN = 4;
/** In a pipe nothing is cut, and one long cell does not widen every row beyond this. */
const WIDEST_PADDING = 100;
const PROGRESS_MS = { terminal: 250, pipe: 5000 };

/** Control characters become escapes, which JSON reads back as the same text. */
const safe = (text: string) => text.replace(UNSAFE, unicodeEscape);

const COMMANDS: Record<string, string> = {
  'resume()': 'feeds resume',
  'resume(feed)': 'feeds resume <feed>',
  'resetFeed()': 'feeds reset <feed>',
};

/** The library's messages name its methods. */
export const withCommands = (message: string) =>
  message.replace(/\b\w+\((?:feed)?\)/g, (call) => (COMMANDS[call] ? `"${COMMANDS[call]}"` : call));

/** A pipe has no width, so nothing is cut or wrapped in it. */
const widthOf = ({ isTTY, columns }: Output) => (isTTY && columns) || undefined;

/** JSON has no Infinity, and would make it `null`. */
const keepInfinity = (_name: string, value: unknown) => (value === Infinity ? 'Infinity' : value);

/** Narrows the widest columns until all fit. */
function fitted(widths: number[], room: number): number[] {
  const total = (most: number) => widths.reduce((sum, width) => sum + Math.min(width, most) + GAP.length, -GAP.length);
  let most = room;
  while (most > NARROWEST_COLUMN && total(most) > room) most--;
  return widths.map((width) => Math.min(width, most));
}

export const count = (number: number, thing: string) =>
  `${number.toLocaleString('en')} ${thing}${number === 1 ? '' : thing.endsWith('s') ? 'es' : 's'}`;

/** Results go to standard output, and all else to standard error. */
export class Terminal {
  /** Whether `--json` was given. */
  json = false;
  #redact = createRedact([]);
  #showsProgress = false;

  constructor(
    private readonly stdout: Output,
    private readonly stderr: Output,
  ) {}

  /** Keeps these out of messages, beside the secrets of any URL. */
  hide(secrets: readonly string[]): void {
    this.#redact = createRedact(secrets);
  }

  /** Prints the data as JSON, or has `show` print it for people. */
  result(data: unknown, show: () => void): void {
    if (this.json) this.document(JSON.stringify(data, keepInfinity, 2));
    else show();
  }

  line(text = ''): void {
    this.#write(this.stdout, wrap(safe(withCommands(text)), widthOf(this.stdout), GAP));
  }

  /** For a text whose line breaks are our own. */
  document(text: string): void {
    this.#write(this.stdout, text.trimEnd().split('\n').map(safe).join('\n'));
  }

  /** Names and values, the values in full. Those that are absent are left out. */
  fields(fields: Record<string, Cell>): void {
    const rows = Object.entries(fields).filter(([, value]) => value !== undefined && value !== null);
    const width = Math.max(...rows.map(([name]) => name.length));
    for (const [name, value] of rows) {
      const text = safe(withCommands(`${name.padEnd(width)}${GAP}${value}`));
      this.#write(this.stdout, wrap(text, widthOf(this.stdout), ' '.repeat(width) + GAP));
    }
  }

  /** A column with nothing in it is left out. In a terminal, the column named `prose` goes whole below its row. */
  table(header: readonly string[], rows: readonly (readonly Cell[])[], prose?: string): void {
    if (rows.length === 0) return;
    const room = widthOf(this.stdout);
    const below = room && prose ? header.indexOf(prose) : -1;
    const used = [...header.keys()].filter(
      (column) => column !== below && rows.some((row) => (row[column] ?? '') !== ''),
    );
    // No character that shows is made of more than 16, so the rest of a huge cell need not be measured.
    const textOf = (cell: Cell) =>
      safe(
        String(cell ?? '')
          .slice(0, room && room * 16)
          .replace(/[\t\n\r]+/g, ' '),
      );
    const cells = [header, ...rows].map((row) => used.map((column) => textOf(row[column])));
    const natural = used.map((_, at) => cells.reduce((most, row) => Math.max(most, stringWidth(row[at] ?? '')), 0));
    const widths = room ? fitted(natural, room) : natural.map((width) => Math.min(width, WIDEST_PADDING));
    const urls = widths.map(
      (width, at) =>
        room &&
        cutUrls(
          cells.map((row) => row[at] ?? ''),
          width,
        ),
    );
    const lines = cells.map((row, number) => {
      const padded = widths.map((width, at) => {
        const whole = row[at] ?? '';
        const text = urls[at] ? cut(urls[at].get(whole) ?? whole, width) : whole;
        return text + ' '.repeat(Math.max(0, width - stringWidth(text)));
      });
      const line = padded.join(GAP).trimEnd();
      const more = textOf(rows[number - 1]?.[below]);
      return room ? cut(line, room) + (more && `\n${wrap(GAP + more, room, GAP)}`) : line;
    });
    this.#write(this.stdout, lines.join('\n'));
  }

  /** Each argument is one line of standard error. */
  note(...lines: string[]): void {
    const shown = (line: string) => wrap(safe(withCommands(this.#redact(line))), widthOf(this.stderr), GAP);
    if (this.json) this.#log('info', lines.join('\n'));
    else this.#write(this.stderr, lines.map(shown).join('\n'));
  }

  /** Says why the command has ended. With `--json` that is both its last log line and its result. */
  failure(message: string, about: About): void {
    if (this.json) {
      this.#log('error', message, about);
      this.document(JSON.stringify({ error: { code: about.code, message: this.#redact(message) } }));
    } else {
      // Only a config error has lines of its own making.
      this.note(...(about.code === 'config' ? message.split('\n') : [message]));
    }
  }

  /** Writes to standard error, as JSON lines with `--json`. */
  logger(least: 'debug' | 'info' | 'warn'): Logger {
    const at = (level: string) => (text: string, about?: About) => this.#log(level, text, about);
    const [debug, info] = [least === 'debug' ? at('debug') : undefined, least === 'warn' ? undefined : at('info')];
    return { [TAKES_ABOUT]: true, debug, info, warn: at('warn'), error: at('error') } as Logger;
  }

  /** Shows nothing for work that ends at once. A terminal gets one line that changes, a pipe a line now and then. */
  progress(first: string): Progress {
    const { columns } = this.stderr;
    const isTTY = this.stderr.isTTY && !this.json;
    const began = performance.now();
    let text = first;
    const show = () => {
      const line = `${text} (${Math.floor((performance.now() - began) / 1000)} s)`;
      if (!isTTY) return this.note(line);
      this.stderr.write(`\r\x1b[K${cut(safe(this.#redact(line)), (columns || 80) - 1)}`);
      this.#showsProgress = true;
    };
    const timer = setInterval(show, isTTY ? PROGRESS_MS.terminal : PROGRESS_MS.pipe).unref();
    return {
      update(next) {
        text = next;
      },
      end: () => {
        clearInterval(timer);
        this.#clearProgress();
      },
    };
  }

  #log(level: string, text: string, { code, url }: About = {}): void {
    const [time, message] = [new Date().toISOString(), withCommands(this.#redact(text))];
    const fields = { time, level, message, code, feed: url ? this.#redact(url) : undefined };
    this.#write(this.stderr, safe(this.json ? JSON.stringify(fields) : `${time} ${level} ${message}`));
  }

  #clearProgress(): void {
    if (this.#showsProgress) this.stderr.write('\r\x1b[K');
    this.#showsProgress = false;
  }

  #write(output: Output, text: string): void {
    this.#clearProgress();
    output.write(`${text}\n`);
  }
}
