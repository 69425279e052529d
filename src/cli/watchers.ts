// The `slas`, `archive` and `alerts` of a config file.
import type { Logger, RssSource, RssSourceOptions } from '../index.js';
import { keepArchive, type MailTransport, sendAlerts, watchSla } from '../ops/index.js';
import { messageOf } from '../runtime/errors.js';
import { createLog } from '../runtime/log.js';
import { loadOptional } from '../runtime/optional.js';
import { createKafkaOffsetStore } from '../stores/index.js';
import { loginOf } from './login.js';
import type { RunOptions } from './run-options.js';
import { usageError } from './session.js';

/** The functions of `/ops` name themselves where the file has a path. */
function at<T>(path: string, attach: () => T): T {
  try {
    return attach();
  } catch (error) {
    throw usageError(messageOf(error).replace(/\b(?:watchSla|keepArchive)\b/, path));
  }
}

function transportAt(url: string, closers: (() => unknown)[]): MailTransport {
  const { createTransport } = loadOptional('alerts.email', 'nodemailer')('nodemailer');
  const transport: MailTransport & { close(): void } = createTransport(url);
  const { redact } = loginOf({ url });
  closers.push(() => transport.close());
  return {
    sendMail: (mail) => transport.sendMail(mail).catch((error) => Promise.reject(new Error(redact(messageOf(error))))),
  };
}

/** Adds to `closers` what must be called, in order, once the source has stopped. */
export function attachWatchers(
  source: RssSource,
  { kafka, offsetStore: ownStore }: RssSourceOptions,
  { slas = [], archive, alerts }: RunOptions,
  logger: Logger,
  closers: (() => unknown)[],
): void {
  const log = createLog(logger);
  // Without a store, each deploy would lose the window's count and raise a false alarm.
  const offsetStore = ownStore ?? (kafka && createKafkaOffsetStore({ name: source.name, kafka, logger }));
  const watches = slas.map((sla, index) =>
    at(`slas[${index}]`, () => watchSla(source, { logger, offsetStore, ...sla })),
  );
  for (const watch of watches) {
    watch.on('change', ({ name, state, count, minItems }) => {
      const message = `The SLA '${name}' is ${state}, with ${count} of ${minItems} items`;
      log[state === 'met' ? 'info' : 'warn'](message, { code: `sla-${state}` });
    });
    closers.push(watch.stop);
  }
  if (archive) closers.push(at('archive', () => keepArchive(source, { logger, ...archive })).stop);
  if (!alerts) return;
  const given = alerts.email?.transport;
  const transport = typeof given === 'string' ? transportAt(given, closers) : given;
  const email = alerts.email && transport && { ...alerts.email, transport };
  closers.unshift(sendAlerts(source, { logger, ...alerts, email, slas: watches }).stop);
}
