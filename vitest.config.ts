import { defineConfig } from 'vitest/config';
import { BaseSequencer } from 'vitest/node';

/** These take minutes, whatever their size. Begun last, they would leave the other workers idle. */
const LONGEST =
  /\/(?:install|git-url|clone|advice|faults|outage|slow-link|hand-over|fleet-list|chains|hosted|feed-list|real-hub)\.test\.ts$/;

class LongestFirst extends BaseSequencer {
  async sort(files) {
    const isLong = ({ moduleId }) => Number(LONGEST.test(moduleId));
    return (await super.sort(files)).toSorted((a, b) => isLong(b) - isLong(a));
  }
}

export default defineConfig({
  test: {
    include: ['test/**/*.test.ts', 'examples/unit-test.ts', 'examples/*.test.ts'],
    globalSetup: 'test/support/shared-broker.ts',
    // The Kafka client's addon is not safe in worker threads.
    pool: 'forks',
    // Most tests wait on servers rather than compute, so a small machine still runs several files at once.
    maxWorkers: 4,
    sequence: { sequencer: LongestFirst },
    testTimeout: 60_000,
    hookTimeout: 180_000,
  },
});
