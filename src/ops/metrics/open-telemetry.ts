import type { Instruments, Labels } from './instruments.js';

/** How an instrument is described to OpenTelemetry. */
export interface OtelInstrumentOptions {
  description: string;
  unit?: string;
  advice?: { explicitBucketBoundaries: number[] };
}

/** The callback of an observable gauge. */
export type OtelObserver = (result: { observe(value: number, attributes: Labels): void }) => void;

/** A `Meter` of `@opentelemetry/api`. */
export interface OtelMeter {
  createCounter(name: string, options: OtelInstrumentOptions): { add(value: number, attributes: Labels): void };
  createHistogram(name: string, options: OtelInstrumentOptions): { record(value: number, attributes: Labels): void };
  createObservableGauge(
    name: string,
    options: OtelInstrumentOptions,
  ): { addCallback(observer: OtelObserver): void; removeCallback(observer: OtelObserver): void };
}

export function openTelemetryInstruments(meter: OtelMeter): Instruments {
  return {
    counter({ name, help }) {
      const counter = meter.createCounter(name, { description: help });
      return (labels, amount) => counter.add(amount, labels);
    },
    histogram({ name, help }, buckets) {
      const advice = { explicitBucketBoundaries: buckets };
      const histogram = meter.createHistogram(name, { description: help, unit: 's', advice });
      return (labels, seconds) => histogram.record(seconds, labels);
    },
    gauge({ name, help }, read) {
      const gauge = meter.createObservableGauge(name, { description: help });
      const observer: OtelObserver = (result) => {
        for (const [labels, value] of read()) result.observe(value, labels);
      };
      gauge.addCallback(observer);
      return () => gauge.removeCallback(observer);
    },
  };
}
