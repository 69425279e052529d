import type { PollResult, RssSourceError } from '../index.js';
import { EXIT, type ExitCode, type Session } from './session.js';
import { count } from './terminal.js';

/** An error's message is not enumerable, so JSON would lose it. */
export const errorData = ({ code, message, status, advertised }: RssSourceError) => ({
  code,
  message,
  status,
  advertised,
});

/** Prints how polls ended: the failed feeds in full, and a row for each that gave records or was not read. */
export function showPolls({ terminal }: Session, results: readonly PollResult[]): ExitCode {
  const failed = results.filter(({ status }) => status === 'failed');
  terminal.result(
    results.map(({ error, ...result }) => ({ ...result, error: error && errorData(error) })),
    () => {
      const others = results.filter(({ status }) => status === 'changed' || status === 'deferred');
      terminal.table(
        ['FEED', 'RESULT', 'RECORDS'],
        others.map(({ url, status, emitted }) => [url, status, emitted]),
      );
      for (const { url, error } of failed) terminal.line(`Failed: ${error?.message ?? url}`);
      const records = results.reduce((sum, { emitted }) => sum + emitted, 0);
      terminal.line(`${count(results.length, 'feed')}, ${count(records, 'record')} written, ${failed.length} failed`);
      const deferred = others.filter(({ status }) => status === 'deferred').length;
      if (deferred > 0)
        terminal.line(`${deferred} deferred, as by a pause of the feed or its host. See "status <feed>"`);
    },
  );
  return failed.length > 0 ? EXIT.failed : EXIT.ok;
}
