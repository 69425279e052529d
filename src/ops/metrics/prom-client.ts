import type { Definition, Instruments, Labels, Reading } from './instruments.js';

/** A `Registry` of prom-client. */
export interface PromRegistry {
  getSingleMetric(name: string): unknown;
}

/** How a metric is described to prom-client. */
export interface PromMetricConfig {
  name: string;
  help: string;
  labelNames: string[];
  registers: never[];
  buckets?: number[];
  collect?: () => void;
}

/** The `prom-client` module. */
export interface PromClient {
  Counter: new (config: PromMetricConfig) => { inc(labels: Labels, amount: number): void };
  Histogram: new (config: PromMetricConfig) => { observe(labels: Labels, value: number): void };
  Gauge: new (config: PromMetricConfig) => { set(labels: Labels, value: number): void; reset(): void };
  register: PromRegistry;
}

type Read = () => Iterable<Reading>;

const readersOf = new WeakMap<object, Set<Read>>();

export function promClientInstruments(client: PromClient, registry: PromRegistry): Instruments {
  /** A registry holds one metric of a name, so the sources that share it share their metrics too. */
  function metric<M>(Kind: new (config: PromMetricConfig) => M, config: Definition & Partial<PromMetricConfig>): M {
    const known = registry.getSingleMetric(config.name);
    return known instanceof Kind ? known : new Kind({ ...config, registers: [registry as never] });
  }

  return {
    counter(definition) {
      const counter = metric(client.Counter, definition);
      return (labels, amount) => counter.inc(labels, amount);
    },
    histogram(definition, buckets) {
      const histogram = metric(client.Histogram, { ...definition, buckets });
      return (labels, seconds) => histogram.observe(labels, seconds);
    },
    gauge(definition, read) {
      const collect = () => {
        gauge.reset();
        for (const reader of readers) for (const [labels, value] of reader()) gauge.set(labels, value);
      };
      const gauge = metric(client.Gauge, { ...definition, collect });
      const readers = readersOf.get(gauge) ?? new Set<Read>();
      readersOf.set(gauge, readers.add(read));
      return () => void readers.delete(read);
    },
  };
}
