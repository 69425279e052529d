// The soak's transform. What it does with an item follows from the number in the item's id, `<feed>-<number>`.
import { setTimeout as sleep } from 'node:timers/promises';

export const isFiltered = (n) => n % 7 === 6;
const delayMs = (n) => (n % 101 === 50 ? 1500 : n % 13 === 5 ? 150 : 0);
/** In each process. Eight polls outlast an item's stay in a short feed, but not in a long one. */
const failures = (n) => (n % 97 === 40 ? 8 : n % 23 === 9 ? 1 : 0);

/** Marks each record with the `host` that wrote it. */
export function erraticTransform(host, onFailure) {
  const failed = new Map();
  return async (record, { signal }) => {
    const { id } = record.value;
    const n = Number(id.split('-')[1]);
    if (delayMs(n) > 0) await sleep(delayMs(n), undefined, { signal });
    if ((failed.get(id) ?? 0) < failures(n)) {
      failed.set(id, (failed.get(id) ?? 0) + 1);
      onFailure({ id, item: record.headers['rss.item'] });
      throw new Error('The service is busy');
    }
    return isFiltered(n) ? null : { ...record, headers: { ...record.headers, 'x-writer': host } };
  };
}
