// Prints the table in docs/guarantees.md. Usage: node --import tsx test/dedupe/figures.ts [histories]
//
// "Unambiguous" leaves out the combinations that docs/delivery.md lists as ambiguous, and an edit during the first
// rewrite of ids. Its two repeats come from a site with one guid for all items, which moves twice and serves a stale copy.
// "Sharing a key" counts items that share a record key or an `rss.item` with another item. "Last edit missing" counts
// items whose last record is out of date after a quiet day.
import { runHistories } from './histories.js';

const seeds = Array.from({ length: Number(process.argv[2] ?? 1000) }, (_, seed) => seed);
const FAULTS = ['lost', 'newTwice', 'underOneKey', 'outdated'];

console.log('| Publishers | Rule | Items | Lost | `new` twice | Sharing a key | Last edit missing |');
console.log('| --- | --- | --- | --- | --- | --- | --- |');
for (const ambiguous of [false, true]) {
  const outcomes = await runHistories(seeds, { ambiguous });
  const total = (count) => outcomes.reduce((sum, outcome) => sum + count(outcome), 0).toLocaleString('en');
  for (const [rule, name] of Object.entries({ ours: 'This source', baseline: 'guid, else link' })) {
    const figures = [total(({ items }) => items), ...FAULTS.map((fault) => total((outcome) => outcome[rule][fault]))];
    console.log(`| ${[ambiguous ? 'All' : 'Unambiguous', name, ...figures].join(' | ')} |`);
  }
}
