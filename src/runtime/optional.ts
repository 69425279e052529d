import { messageOf, RssSourceError } from './errors.js';
import { installCommand } from './install-command.js';

/** Throws a `config` error that says how to install the package, if it cannot be loaded. */
export async function importOptional<T>(name: string, neededBy: string): Promise<T> {
  try {
    const loaded = await import(name);
    return loaded.default ?? loaded;
  } catch (cause) {
    const failure = messageOf(cause).split('\n')[0];
    const message = `${neededBy} needs the package ${name}. Run "${installCommand(name)}". Loading it failed with: ${failure}`;
    throw new RssSourceError('config', message, { cause });
  }
}
