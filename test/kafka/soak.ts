// npm run soak -- [faults] [seed]
import { startBroker } from '../support/broker.js';
import { CHAOS_BROKER, runChaos } from './chaos.js';
import { seeded } from './fleet.js';

const SHARES = { kill: 7, freeze: 6, join: 3, leave: 3, 'restart broker': 0.5, 'kill broker': 0.5 };

const [count = 200, seed = 1] = process.argv.slice(2).map(Number);
const random = seeded(seed);
const pool = Object.entries(SHARES).flatMap(([fault, share]) => Array(Math.ceil((count * share) / 20)).fill(fault));
const faults = Array.from({ length: count }, () => pool.splice(Math.floor(random() * pool.length), 1)[0]);

const began = Date.now();
const seconds = () => Math.round((Date.now() - began) / 1000);
const broker = await startBroker(CHAOS_BROKER);
try {
  const { published, lost, repeated, aborted, errors, crashes } = await runChaos(broker, faults, seed, (fault, index) =>
    console.log(`${seconds()} s: fault ${index + 1} of ${count}, ${fault}`),
  );
  const mix = Object.keys(SHARES).map((kind) => `${faults.filter((fault) => fault === kind).length} ${kind}`);
  for (const { message } of errors) console.error(message);
  console.log(
    `${count} faults (${mix.join(', ')}), seed ${seed}, ${seconds()} s: ${published} items, ${lost} lost, ` +
      `${repeated} repeated; ${aborted} records in aborted transactions; ${errors.length + crashes} hosts failed`,
  );
  if (lost + repeated + errors.length + crashes > 0) process.exitCode = 1;
} finally {
  await broker.stop();
}
