const TICK_MS = 100;
/** A shorter delay is the ordinary lateness of a timer. */
const LEAST_FREEZE_MS = 300;

function clocks(): { wallMs: number; cpuMs: number } {
  const { user, system } = process.cpuUsage();
  return { wallMs: performance.now(), cpuMs: (user + system) / 1000 };
}

/**
 * Tells of each stretch in which the process did not run, as when its container is throttled or paused. Timers fire in
 * the order in which they fell due, so it does that before a time-out that fell due meanwhile. Returns the function that
 * ends it.
 */
export function watchFreezes(onFreeze: (ms: number) => void): () => void {
  let last = clocks();
  const timer = setInterval(() => {
    const now = clocks();
    const idleMs = now.wallMs - last.wallMs - (now.cpuMs - last.cpuMs);
    last = now;
    if (idleMs > TICK_MS + LEAST_FREEZE_MS) onFreeze(idleMs);
  }, TICK_MS).unref();
  return () => clearInterval(timer);
}
