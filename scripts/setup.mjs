// `npm run setup [-- PLAN]`: installs what is missing for `npm test`, or for one of the plans below.
import { installHub } from './hub/hub.mjs';
import { hasJars, kafkaClassPath } from './kafka/jars.mjs';
import { hasRegistry, installRegistry } from './kafka/registry.mjs';
import { installKafkaAddon, installKafkaBinding, installKerberosAddon } from './setup/addons.mjs';
import { say } from './setup/commands.mjs';
import { installNode24, NODE_24 } from './setup/node24.mjs';
import { installNpmPackages } from './setup/npm-packages.mjs';
import { installPackageManagers } from './setup/package-managers.mjs';
import {
  COMPILER,
  installSystemPackages,
  JAVA,
  KAFKA_HEADERS,
  KERBEROS_HEADERS,
  MAVEN,
  TEST_SERVERS,
} from './setup/system-packages.mjs';

function installBroker() {
  const missing = installSystemPackages(hasJars() ? [JAVA] : [JAVA, MAVEN]);
  if (missing.length > 0 || hasJars()) return missing;
  say('fetching Apache Kafka from Maven Central');
  try {
    kafkaClassPath();
    return [];
  } catch (error) {
    say(error.message);
    return [{ what: "Apache Kafka's jars", command: 'npm run setup -- kafka' }];
  }
}

function installJavaServers() {
  const missing = installBroker();
  if (missing.length === 0 && !hasRegistry()) missing.push(...installSystemPackages([MAVEN]));
  return missing.length > 0 ? missing : installRegistry();
}

function report(missing) {
  for (const { what, command } of missing) say(`could not install ${what}. This would:\n  ${command}`);
  return missing.length === 0;
}

function installAddons() {
  const missing = installNpmPackages();
  return missing.length > 0 ? missing : [...installKafkaAddon({ gssapi: true }), ...installKerberosAddon()];
}

const installTools = () => [...installSystemPackages(TEST_SERVERS), ...installHub(), ...installPackageManagers()];

const plans = {
  all: () => report([...installAddons(), ...installJavaServers(), ...installTools()]),
  // `.ci/run` runs the next three side by side. They cover `all`.
  kafka: () => report(installJavaServers()),
  // The headers come first, so that the addons' build need not wait for apt to finish with the servers.
  tools: () =>
    report([...installSystemPackages([...COMPILER, ...KAFKA_HEADERS, ...KERBEROS_HEADERS]), ...installTools()]),
  node24: () => report(installAddons()) && report(installNode24()) && report(installKafkaBinding(NODE_24)),
  demo() {
    if (!report(installNpmPackages()) || !report(installKafkaAddon({ gssapi: false }))) return false;
    // The demo can do without a real broker.
    if (!process.env.KAFKA_BROKERS) report(installBroker());
    return true;
  },
  npm: () => report(installNpmPackages()),
};

const plan = process.argv[2] ?? 'all';
if (!Object.hasOwn(plans, plan)) {
  say(`unknown target '${plan}': give ${Object.keys(plans).join(', ')} or nothing`);
  process.exitCode = 2;
} else if (!plans[plan]()) {
  process.exitCode = 1;
}
