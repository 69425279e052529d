import type { IAdminClient, KafkaConsumer, TopicDescription } from '@confluentinc/kafka-javascript';
import { CALL_MS, type Connection } from '../kafka/connection.js';

/**
 * Notices a topic that was deleted and made again between two looks of the client, which would go on from its place in
 * the old topic and so pass over the first records of the new one.
 */
export class TopicIds {
  readonly #known = new Map<string, string>();

  constructor(
    private readonly connection: Connection<KafkaConsumer>,
    private readonly admin: IAdminClient,
    private readonly onReplaced: (topic: string) => void,
  ) {}

  /** Reads a replaced topic from its beginning. Never rejects: what fails is done at the next check. */
  async check(topic: string): Promise<void> {
    const once = { timeoutMs: CALL_MS, again: () => false };
    const { connection } = this;
    const { client } = connection;
    try {
      const [found] = await connection.persist<TopicDescription[]>(once, (ms, done) =>
        this.admin.describeTopics([topic], { timeout: ms }, done),
      );
      if (!found || found.error || connection.closed) return;
      const id = `${found.topicId.mostSignificantBits} ${found.topicId.leastSignificantBits}`;
      if ((this.#known.get(topic) ?? id) !== id) {
        for (const { partition } of client.assignments().filter((each) => each.topic === topic)) {
          await connection.persist(once, (ms, done) => client.seek({ topic, partition, offset: 0 }, ms, done));
        }
        this.onReplaced(topic);
      }
      this.#known.set(topic, id);
    } catch {
      // An outage is for the cluster watch to report.
    }
  }

  /** For when the client has missed a topic by itself, and so will start afresh on it. */
  forget(): void {
    this.#known.clear();
  }
}
