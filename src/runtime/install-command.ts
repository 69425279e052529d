// The commands that an error recommends for a missing package, in the words of the host's package manager.
import { existsSync } from 'node:fs';

/** The last versions that run on Node 20. */
const ON_NODE_20: Record<string, string> = {
  '@platformatic/kafka': '@platformatic/kafka@1',
  kerberos: 'kerberos@7',
  'sanitize-html': 'sanitize-html@2.17.5',
};

const specOf = (name: string) => (process.versions.node.startsWith('20.') && ON_NODE_20[name]) || name;

/** The stack has this file's path, even where `import.meta` is missing. For a bundle, only the project's folder tells. */
const usesPnpm = () => /node_modules[\\/]\.pnpm/.test(`${new Error().stack}`) || existsSync('node_modules/.pnpm');

export function installCommand(...names: string[]): string {
  // pnpm 12 fails at an install script that nobody has reviewed, and the registry's client brings one.
  const approval = names.includes('@confluentinc/schemaregistry') ? ' --allow-build=protobufjs' : '';
  return `${usesPnpm() ? `pnpm add${approval}` : 'npm install'} ${names.map(specOf).join(' ')}`;
}

/** Runs a package's install script again. `settings` are variables for it, as `NAME=value`. */
export const rebuildCommand = (name: string, ...settings: string[]): string =>
  [...settings, usesPnpm() ? 'pnpm' : 'npm', 'rebuild', name].join(' ');

/**
 * For a package with a native addon, whose install script npm 12 and pnpm run only with approval. The package is gone
 * if its script failed, and pnpm 12 reliably puts it back only with `--force`. If its script was skipped, installing it
 * again does not run the script, but a rebuild does.
 */
export function installAddonCommand(name: string, spec = specOf(name), ...settings: string[]): string {
  const install = usesPnpm()
    ? `pnpm add --force --save-exact --allow-build=${name} ${spec}`
    : `npm pkg set allowScripts.${name}=true --json && npm install --save-exact ${spec}`;
  return `${install} && ${rebuildCommand(name, ...settings)}`;
}
