import { z } from 'zod';
import { HOUR, MINUTE } from '../../runtime/clock.js';
import { createLog } from '../../runtime/log.js';
import type { RssSource } from '../../types/source.js';
import { attach, isAdrift } from '../attach.js';
import { checkOptions } from '../options.js';
import type { SlaChange } from '../sla/watch.js';
import { type AlertDetail, type AlertKind, composeAlert, shortLine } from './alert.js';
import { byEmail, byWebhook } from './channels.js';
import { Dispatch } from './dispatch.js';
import { Incidents } from './incidents.js';
import { type AlertOptions, alertSchema, type LowDisk } from './options.js';
import { createSendQueue } from './send-queue.js';

/** Running alerts. They stop with their source. */
export interface Alerts {
  /**
   * Holds alerts back for `forMs`, or until `unmute()`. A failure or outage that has ended by then is never sent. If
   * the source stops meanwhile, gaps, SLA alerts and `stopped` are still sent, since the next start would not find
   * them.
   */
  mute(forMs?: number): void;
  unmute(): void;
  /** Resolves once the alerts that were waiting have been sent, or logged if they could not be. */
  stop(): Promise<void>;
}

/** Nothing says when gaps have ended, so they are one incident until this long has passed without one. */
const EPISODE_MS = 6 * HOUR;

/** A feed that was refused is not tried again before its usual time, which may be too far off to wait for. */
const LONG_WAIT_MS = 15 * MINUTE;

const muteSchema = z.object({ forMs: z.number().nonnegative().optional() });

function slaInWords({ count, minItems, windowStart, windowEnd, countedSince }: SlaChange): string {
  const late = countedSince === windowStart ? '' : `, counted only since ${countedSince}`;
  return `${count} of ${minItems} items in the window from ${windowStart} to ${windowEnd}${late}`;
}

/**
 * Tells the operator, once an incident, of failing feeds, gaps, outages, late polls, violated SLAs and low disk. A
 * feed's gaps are one incident until six hours pass without one, and an SLA's violations until it is met. Each try to
 * send may take a minute; on shutdown, the alerts that wait get eight seconds.
 */
export function sendAlerts(source: RssSource, options: AlertOptions): Alerts {
  const checked = checkOptions('sendAlerts', alertSchema, options);
  const webhook = typeof checked.webhook === 'string' ? { url: checked.webhook } : checked.webhook;
  const { email, notify, afterFailures, groupMs, spacingMs = 10 * groupMs, slas, disk, clock } = checked;
  const log = createLog(checked.logger);
  const queues = [
    email && createSendQueue('e-mail', byEmail(email), clock, log),
    webhook && createSendQueue('webhook', byWebhook(source, webhook), clock, log),
    notify && createSendQueue('notify()', notify, clock, log),
  ].filter((queue) => queue !== undefined);
  const send = (kind: AlertKind, details: AlertDetail[]) => {
    const alert = composeAlert(kind, source.name, clock.now(), details);
    for (const queue of queues) queue.push(alert);
  };
  const dispatch = new Dispatch({ clock, groupMs, spacingMs, send });

  const feeds = new Incidents('feed-recovered');
  const delivery = new Incidents('delivery-restored');
  const lag = new Incidents('caught-up');
  const share = new Incidents('has-feeds');
  const [gaps, offsets, disks, volumes] = [new Incidents(), new Incidents(), new Incidents(), new Incidents()];
  const lastSeenAt = new Map<string, number>();

  function open(matter: Incidents, subject: string, kind: AlertKind, message: string): void {
    matter.open(subject, kind, message);
    dispatch.changed(matter);
  }

  function close(matter: Incidents, subject: string, message: string): void {
    matter.close(subject, message);
    dispatch.changed(matter);
  }

  function beginsEpisode(subject: string): boolean {
    const now = clock.now();
    for (const [old, at] of lastSeenAt) {
      if (now - at < EPISODE_MS) break;
      lastSeenAt.delete(old);
    }
    // Deleted first, so that the map stays in order of time.
    const continues = lastSeenAt.delete(subject);
    lastSeenAt.set(subject, now);
    return !continues;
  }

  const onLowDisk = ({ broker, message }: LowDisk) => open(disks, `broker ${broker}`, 'low-disk', message);
  disk?.on('low', onLowDisk);

  const slaListeners = slas.map((sla) => {
    let trouble: 'at-risk' | 'violated' | undefined;
    const listener = (change: SlaChange) => {
      const { state } = change;
      const isNews = state === 'met' ? trouble : state === 'violated' ? trouble !== state : checked.atRisk && !trouble;
      if (!isNews) return;
      trouble = state === 'met' ? undefined : state;
      open(volumes, change.name, `sla-${state}`, slaInWords(change));
    };
    sla.on('change', listener);
    return () => sla.off('change', listener);
  });

  const stop = attach(
    source,
    {
      poll({ status, error }, { feed, consecutiveFailures, nextPollInMs = 0 }) {
        if (status === 'changed' || status === 'unchanged') return close(feeds, feed, 'it was read without error');
        const isLastForLong = error?.status === 410 || (error?.refused && nextPollInMs > LONG_WAIT_MS);
        if (error && (consecutiveFailures >= afterFailures || isLastForLong))
          open(feeds, feed, 'feed-failing', error.message);
      },
      assignment(assignment) {
        if (feeds.size > 0 && !isAdrift(assignment)) feeds.keepOnly(new Set(assignment.feeds));
        dispatch.changed(feeds);
      },
      gap({ url, message }) {
        if (beginsEpisode(url)) open(gaps, url, 'gap', message);
      },
      warning({ code, subject = source.name, message }) {
        if (code === 'behind' || code === 'host-paused') open(lag, subject, 'behind', message);
        if (code === 'no-feeds') open(share, subject, code, message);
        if (code === 'offsets' && beginsEpisode(message)) open(offsets, source.name, 'offsets', message);
      },
      warningEnded({ code, subject = source.name }) {
        if (code !== 'no-feeds') close(lag, subject, 'it holds up no feed any more');
        else close(share, subject, 'the group has given it partitions');
      },
      deliveryError: (error) => open(delivery, source.name, 'delivery-down', error.message),
      deliveryRestored: () => close(delivery, source.name, 'records can be written again'),
    },
    async (error) => {
      disk?.off('low', onLowDisk);
      for (const remove of slaListeners) remove();
      // A mute covers what the next start will find again if it lasts, but not what happens only once.
      const lasting = dispatch.muted ? [] : [feeds, delivery, lag, share, offsets, disks];
      dispatch.close([...lasting, gaps, volumes]);
      if (error) send('stopped', [{ subject: source.name, message: shortLine(error.message) }]);
      await Promise.all(queues.map((queue) => queue.close()));
    },
  );

  return {
    mute: (forMs) => dispatch.mute(checkOptions('mute', muteSchema, { forMs }).forMs),
    unmute: () => dispatch.unmute(),
    stop,
  };
}
