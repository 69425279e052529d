import { createRequire } from 'node:module';
import { messageOf, RssSourceError } from '../../runtime/errors.js';
import { installCommand } from '../../runtime/install-command.js';

/**
 * Loads a transform's optional packages at once, so that a missing one stops the host before any item is at stake.
 * Gives the `require` that has them. Bundlers do not follow it, so the packages stay in `node_modules`.
 */
export function loadPeers(transform: string, ...names: string[]): NodeJS.Require {
  try {
    // A CommonJS bundle has no `import.meta`.
    const load = createRequire(import.meta.url ?? __filename);
    for (const name of names) load(name);
    return load;
  } catch (cause) {
    const failure = messageOf(cause).split('\n')[0];
    const message = `${transform}() needs ${names.join(' and ')}. Run "${installCommand(...names)}". Loading failed with: ${failure}`;
    throw new RssSourceError('config', message, { cause });
  }
}
