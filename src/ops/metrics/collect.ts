import { z } from 'zod';
import { withMethods } from '../../config/entry-points.js';
import type { RssSource } from '../../types/source.js';
import { checkOptions } from '../options.js';
import { countEachFeed, countEvents } from './counters.js';
import { gaugeStatus } from './gauges.js';
import { type OtelMeter, openTelemetryInstruments } from './open-telemetry.js';
import { type PromClient, type PromRegistry, promClientInstruments } from './prom-client.js';

/** Where metrics go. Give `promClient` or `meter`. */
export interface MetricsOptions {
  /** The `prom-client` module. */
  promClient?: PromClient;
  /** @defaultValue prom-client's global `register` */
  registry?: PromRegistry;
  /** An OpenTelemetry meter. */
  meter?: OtelMeter;
  /**
   * Adds the `rss_feed_*` metrics, which have a `feed` label and cost up to eight series a feed. The counters of a
   * removed feed stay until the process ends. OpenTelemetry's SDK also repeats the last value of its gauges, and merges
   * a metric's series beyond 2,000 unless its cardinality limit is raised.
   * @defaultValue false
   */
  perFeed?: boolean;
}

/** Running metrics. They outlast their source, so that a stopped one shows as down. */
export interface Metrics {
  /** Stops counting, and lets go of the source. */
  stop(): void;
}

const metricsSchema = z
  .strictObject({
    promClient: withMethods<PromClient>('the prom-client module', 'Counter', 'Gauge', 'Histogram').optional(),
    registry: withMethods<PromRegistry>('a prom-client registry', 'getSingleMetric').optional(),
    meter: withMethods<OtelMeter>('an OpenTelemetry meter', 'createCounter', 'createObservableGauge').optional(),
    perFeed: z.boolean().default(false),
  })
  .refine(({ promClient, meter }) => !promClient !== !meter, 'give either promClient or meter')
  .refine(({ promClient, registry }) => promClient || !registry, { path: ['registry'], error: 'needs promClient' });

/** Reports a source's work to the host's prom-client or OpenTelemetry, under the same names in both. */
export function collectMetrics(source: RssSource, options: MetricsOptions): Metrics {
  const { promClient, registry, meter, perFeed } = checkOptions('collectMetrics', metricsSchema, options);
  const instruments = promClient
    ? promClientInstruments(promClient, registry ?? promClient.register)
    : openTelemetryInstruments(meter as OtelMeter);
  const ends = [countEvents(source, instruments), ...gaugeStatus(source, instruments, perFeed)];
  if (perFeed) ends.push(countEachFeed(source, instruments));
  return {
    stop() {
      for (const end of ends) end();
    },
  };
}
