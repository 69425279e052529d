// npm run soak -- [faults] [seed]
import { startCluster } from '../support/broker.js';
import { SOUND } from './accounts.js';
import { CHAOS_BROKER, runChaos } from './chaos.js';
import { seeded } from './fleet.js';

/** In per cent. */
const SHARES = {
  kill: 20,
  'kill while cut off': 6,
  'kill in hand-over': 10,
  cut: 26,
  freeze: 16,
  join: 8,
  leave: 12,
  'restart broker': 0.6,
  'kill broker': 0.8,
  'freeze broker': 0.6,
};
const NODES = 3;
/** Slower than on one node, so that three brokers and up to five hosts fit on two cores. */
const POLL_MS = 250;

const [count = 200, seed = 1] = process.argv.slice(2).map(Number);
const random = seeded(seed);
const pool = Object.entries(SHARES).flatMap(([fault, share]) => Array(Math.ceil((count * share) / 100)).fill(fault));
const faults = Array.from({ length: count }, () => pool.splice(Math.floor(random() * pool.length), 1)[0]);

const began = Date.now();
const seconds = () => Math.round((Date.now() - began) / 1000);
const cluster = await startCluster(NODES, CHAOS_BROKER);
try {
  const { problems, fates, ...counts } = await runChaos(cluster.nodes, faults, seed, {
    pollIntervalMs: POLL_MS,
    // A long run should not end because the machine was busy for a few minutes.
    patienceMs: 300_000,
    // Fewer than a host that is cut off comes to hold.
    maxRemembered: 10,
    onFault: (fault, index, items) =>
      console.log(`${seconds()} s, ${items} items: fault ${index + 1} of ${count}, ${fault}`),
  });
  for (const problem of problems) console.error(problem);
  const itemsThat = (test) => Object.entries(fates).reduce((sum, [fate, items]) => sum + (test(fate) ? items : 0), 0);
  const row = {
    Seed: seed,
    Faults: count,
    Time: `${seconds()} s`,
    Items: itemsThat(() => true),
    Written: fates.written,
    Filtered: fates.filtered,
    Skipped: fates.skipped,
    'Lost in a kill': fates['lost in a kill'],
    'Never fetched': fates['never fetched'],
    'No excuse': itemsThat((fate) => !SOUND.includes(fate) && fate !== 'repeated'),
    Repeated: fates.repeated ?? 0,
    Gaps: counts.gaps,
    'Hand-overs': counts.handOvers,
    'Records handed over': counts.handedOver,
    'Records aborted': counts.aborted,
    'States as edits': counts.edits,
  };
  const mix = Object.keys(SHARES).map((kind) => `${faults.filter((fault) => fault === kind).length} ${kind}`);
  console.log(`\nFaults: ${mix.join(', ')}\n`);
  for (const cells of [Object.keys(row), Object.keys(row).fill('---'), Object.values(row)]) {
    console.log(`| ${cells.join(' | ')} |`);
  }
  console.log(problems.length > 0 ? `\nFailed, with ${problems.length} problems` : '\nPassed');
  if (problems.length > 0) process.exitCode = 1;
} finally {
  await cluster.stop();
}
