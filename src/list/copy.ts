// The feed list's part in `copyOffsets`. Records are copied as they are, also those that this release cannot read.
import type { ListLog } from '../kafka/types.js';
import type { ListEntry } from './entry.js';
import { ANSWER, canRead, FEED, feedKeyIn, PAUSE, PUSH, QUESTION } from './records.js';

/** The key of each listed feed, and the key that 0.2.0 may have left its state under. */
export function listedKeys(log: ListLog): Map<string, string> {
  const keys = new Map<string, string>();
  for (const [record, json] of log.records()) {
    if (!record.startsWith(FEED)) continue;
    const key = record.slice(FEED.length);
    const { id, url = key } = canRead(record, json) ? (JSON.parse(json) as ListEntry).feed : { id: key };
    keys.set(key, String(id ?? url));
  }
  return keys;
}

/** Whether the list says more than a config's `feeds` do. */
export function hasChanges(log: ListLog): boolean {
  return [...log.records()].some(
    ([record, json]) =>
      record.startsWith(PAUSE) || (record.startsWith(FEED) && !/"config":"given"|"droppedAt"/.test(json)),
  );
}

/**
 * A feed that has kept its state in the target gets no pause or reset. Entries go last, so that no process polls a
 * feed before it has those. Questions, answers and push notices are for running processes, and stay behind.
 */
export async function copyList(from: ListLog, to: ListLog, isKept: (key: string) => boolean, overwrites: boolean) {
  await to.refresh();
  const [others, entries] = [new Map<string, string>(), new Map<string, string>()];
  for (const [record, json] of from.records()) {
    const present = to.records().get(record);
    if (present === json || (present !== undefined && !overwrites)) continue;
    if ([QUESTION, ANSWER, PUSH].some((kind) => record.startsWith(kind))) continue;
    const key = record.startsWith(PAUSE) ? record.slice(PAUSE.length) : feedKeyIn(record);
    if (record.startsWith(FEED)) entries.set(record, json);
    else if (!isKept(key)) others.set(record, json);
  }
  const changes = new Map([...others, ...entries]);
  if (changes.size > 0) await to.write(changes);
}
