import { createRequire } from 'node:module';
import { messageOf, RssSourceError } from '../../runtime/errors.js';

/** The last of its versions to run on Node 20. */
const INSTALL_AS: Record<string, string> = { 'sanitize-html': 'sanitize-html@2.17.5' };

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
    const onNode20 = process.versions.node.startsWith('20.');
    const install = names.map((name) => (onNode20 && INSTALL_AS[name]) || name).join(' ');
    const failure = messageOf(cause).split('\n')[0];
    const message = `${transform}() needs ${names.join(' and ')}. Run "npm install ${install}". Loading failed with: ${failure}`;
    throw new RssSourceError('config', message, { cause });
  }
}
