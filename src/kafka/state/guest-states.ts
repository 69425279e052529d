import { RssSourceError } from '../../runtime/errors.js';
import { longestWaitMs } from '../client/reader.js';
import type { OffsetsTopic } from './offsets-topic.js';
import { States } from './states.js';

/**
 * The states as the stand-alone store sees them. It fences nobody, so it writes whole states, and deletes a chain only
 * while no task could be adding to it.
 */
export class GuestStates extends States {
  /** It cannot answer for some keys only, so it waits until the brokers would have aborted a dead task's transaction. */
  constructor(offsets: OffsetsTopic) {
    super(offsets, longestWaitMs(offsets.cluster.context.kafka));
  }

  /** Rejects unless every key can be read. */
  async loadAll(keys: readonly string[], signal?: AbortSignal): Promise<Map<string, string>> {
    const first = await this.load(keys, signal, { fallsBack: false });
    // A read can end in the middle of another writer's transaction; the next waits for the rest of it.
    const second = await this.load(first.damaged, signal);
    const [error] = [...first.blocked.values(), ...second.blocked.values()];
    if (error) throw error;
    const [key] = second.damaged;
    if (key === undefined) return new Map([...first.states, ...second.states]);
    const { topic } = this.offsets;
    throw new RssSourceError('store', `The state of "${key}" in ${topic} is damaged or from a later release`);
  }

  override async encode(changes: ReadonlyMap<string, string | null>, batchBytes: number, signal?: AbortSignal) {
    const hasNoTasks = async () => (await this.offsets.control.refresh(signal)).claims.size === 0;
    const replacesChain = [...changes.keys()].some((key) => this.writerOf(key).hasChainRecords(key));
    if (!replacesChain || !(await hasNoTasks())) return super.encode(changes, batchBytes, signal, 'none');
    // A task that claims after this check waits for the open transaction before it loads.
    return { ...(await super.encode(changes, batchBytes, signal, 'delete')), isSafe: hasNoTasks };
  }
}
