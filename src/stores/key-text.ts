import { hash } from 'node:crypto';

/** A key with its NULs and lone surrogates escaped, since a database refuses the one and UTF-8 merges the other. */
export const escapedKey = (key: string): string => JSON.stringify(key).slice(1, -1);

/** A key of any length as 64 hex digits, which fit a file name and an index. */
export const keyDigest = (key: string): string => hash('sha256', escapedKey(key));
