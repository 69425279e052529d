import { Cluster } from './cluster.js';
import type { Context } from './connection.js';
import { groupOf } from './names.js';
import { OffsetsTopic } from './offsets-topic.js';
import { Reader } from './reader.js';
import { Registry } from './registry.js';
import { States } from './states.js';

/** The connections through which a source's offsets topic is read. */
export interface Storage {
  cluster: Cluster;
  registry: Registry;
  offsets: OffsetsTopic;
  states: States;
  close(): Promise<void>;
}

/** Connects, and neither creates nor reads anything yet. */
export async function openStorage(
  context: Context,
  name: string,
  warn: (message: string) => void,
  signal?: AbortSignal,
): Promise<Storage> {
  const cluster = await Cluster.open(context, signal);
  const opened: { close(): Promise<void> }[] = [cluster];
  const close = async () => void (await Promise.all(opened.map((part) => part.close())));
  try {
    const registry = await Registry.open(cluster, name);
    opened.push(registry);
    const offsets = new OffsetsTopic(cluster, registry, name, warn);
    const states = new States(cluster, offsets, await Reader.open(context, groupOf(name), 'read_committed'));
    opened.push(states);
    return { cluster, registry, offsets, states, close };
  } catch (error) {
    await close();
    throw error;
  }
}
