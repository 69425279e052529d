/**
 * Volume SLAs, alerts, metrics and an archive for a running source.
 * @module ops
 */

export type { Clock } from '../runtime/clock.js';
export type { Alert, AlertDetail, AlertKind } from './alerts/alert.js';
export type {
  AlertOptions,
  DiskEmitter,
  EmailOptions,
  LowDisk,
  MailMessage,
  MailTransport,
  Notify,
  SlaEmitter,
  WebhookFormat,
  WebhookOptions,
} from './alerts/options.js';
export { type Alerts, sendAlerts } from './alerts/send.js';
export { type Archive, keepArchive } from './archive/keep.js';
export type { ArchiveOptions } from './archive/options.js';
export type { ArchivePeriod } from './archive/periods.js';
export { collectMetrics, type Metrics, type MetricsOptions } from './metrics/collect.js';
export type { Labels } from './metrics/instruments.js';
export type { OtelInstrumentOptions, OtelMeter, OtelObserver } from './metrics/open-telemetry.js';
export type { PromClient, PromMetricConfig, PromRegistry } from './metrics/prom-client.js';
export type { WatcherOptions } from './options.js';
export type { SlaOptions, Weekday } from './sla/options.js';
export type { SlaState } from './sla/tally.js';
export { type SlaChange, type SlaEvents, type SlaWatch, watchSla } from './sla/watch.js';
