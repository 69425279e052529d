/** The labels of one series. */
export type Labels = Record<string, string>;

export interface Definition {
  name: string;
  help: string;
  labelNames: string[];
}

export type Reading = [labels: Labels, value: number];

/** What the instrumentation needs of a metrics library. */
export interface Instruments {
  counter(definition: Definition): (labels: Labels, amount: number) => void;
  histogram(definition: Definition, buckets: number[]): (labels: Labels, seconds: number) => void;
  /** `read` is called at each collection, until the returned function is. */
  gauge(definition: Definition, read: () => Iterable<Reading>): () => void;
}
