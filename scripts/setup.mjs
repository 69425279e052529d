// `npm run setup [-- demo | kafka | npm]`: installs what is missing for everything, for that one command, or from npm.
import { installHub } from './hub/hub.mjs';
import { hasJars, kafkaClassPath } from './kafka/jars.mjs';
import { installKafkaAddon, installKerberosAddon } from './setup/addons.mjs';
import { say } from './setup/commands.mjs';
import { installNpmPackages } from './setup/npm-packages.mjs';
import { installSystemPackages, JAVA, MAVEN, TEST_SERVERS } from './setup/system-packages.mjs';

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

function report(missing) {
  for (const { what, command } of missing) say(`could not install ${what}. This would:\n  ${command}`);
  return missing.length === 0;
}

const plans = {
  all() {
    const missing = installNpmPackages();
    if (missing.length === 0) missing.push(...installKafkaAddon({ gssapi: true }), ...installKerberosAddon());
    return report([...missing, ...installBroker(), ...installSystemPackages(TEST_SERVERS), ...installHub()]);
  },
  demo() {
    if (!report(installNpmPackages()) || !report(installKafkaAddon({ gssapi: false }))) return false;
    // The demo can do without a real broker.
    if (!process.env.KAFKA_BROKERS) report(installBroker());
    return true;
  },
  kafka: () => report(installBroker()),
  npm: () => report(installNpmPackages()),
};

const plan = process.argv[2] ?? 'all';
if (!Object.hasOwn(plans, plan)) {
  say(`unknown target '${plan}': give demo, kafka, npm or nothing`);
  process.exitCode = 2;
} else if (!plans[plan]()) {
  process.exitCode = 1;
}
