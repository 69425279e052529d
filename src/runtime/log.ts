import type { Logger } from '../types/adapters.js';
import { unicodeEscape } from './text.js';

/** The code of a line's trouble and the URL of its feed, as errors and warnings have them. */
export interface About {
  code?: string;
  url?: string;
}

/** Marks a logger that takes `About` as a second argument. A host's gets none, since `console` would print it. */
export const TAKES_ABOUT = Symbol();

/** The host's logger, made safe to call: one line a message, and never a throw. */
export interface Log {
  /** Ask before building debug lines on a hot path. */
  debugging(): boolean;
  debug(message: string): void;
  info(message: string, about?: About): void;
  warn(message: string, about?: About): void;
  error(message: string, about?: About): void;
}

const stderr: Logger = {
  warn: (message) => console.warn(`kafka-rss-source: ${message}`),
  error: (message) => console.error(`kafka-rss-source: ${message}`),
};

/** Escapes line breaks and control characters, so that feed text cannot forge a line or drive a terminal. */
export function oneLine(text: string): string {
  return text.replace(/[\p{Cc}\u2028\u2029]/gu, unicodeEscape);
}

export function createLog(logger: Logger = stderr): Log {
  const at = (level: 'debug' | 'info' | 'warn' | 'error') => (message: string, about?: About) => {
    try {
      if (TAKES_ABOUT in logger) (logger as Partial<Log>)[level]?.(oneLine(message), about);
      else logger[level]?.(oneLine(message));
    } catch {
      // A broken logger leaves nowhere to report it, and must not stop delivery.
    }
  };
  return {
    debugging: () => logger.debug !== undefined && (logger.isLevelEnabled?.('debug') ?? true),
    debug: at('debug'),
    info: at('info'),
    warn: at('warn'),
    error: at('error'),
  };
}
