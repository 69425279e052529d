import { readFileSync } from 'node:fs';

/** Linux counts in hundredths of a second. */
const TICK_MS = 10;

/**
 * The CPU time that a thread has had: this one, or the one that has this folder in `/proc`. Node 20 has no call for
 * that, so on systems other than Linux it is the time of the whole process.
 */
export function cpuMs(thread = 'thread-self'): number {
  try {
    const stat = readFileSync(`/proc/${thread}/stat`, 'latin1');
    // The thread's name, in brackets, may have spaces.
    const [user, system] = stat.slice(stat.lastIndexOf(')')).split(' ').slice(12);
    return (Number(user) + Number(system)) * TICK_MS;
  } catch {
    const { user, system } = process.cpuUsage();
    return (user + system) / 1000;
  }
}
