import { createRequire } from 'node:module';
import { messageOf, RssSourceError } from './errors.js';
import { installCommand } from './install-command.js';

/**
 * Loads optional packages, or throws a `config` error that says how to install them. Gives the `require` that has them.
 * Bundlers do not follow it, so the packages stay in `node_modules`.
 */
export function loadOptional(neededBy: string, ...names: string[]): NodeJS.Require {
  try {
    // A CommonJS bundle has no `import.meta`.
    const load = createRequire(import.meta.url ?? __filename);
    for (const name of names) load(name);
    return load;
  } catch (cause) {
    const failure = messageOf(cause).split('\n')[0];
    const message = `${neededBy} needs ${names.join(' and ')}. Run "${installCommand(...names)}". Loading failed with: ${failure}`;
    throw new RssSourceError('config', message, { cause });
  }
}
