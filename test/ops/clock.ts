/** A clock that moves only when told to. */
export function manualClock(start = '2026-03-09T00:00:00Z') {
  let now = Date.parse(start);
  const timers = new Set<{ at: number; run: () => void }>();
  const settle = () => new Promise((resolve) => setImmediate(resolve));
  const next = () => [...timers].sort((a, b) => a.at - b.at)[0];
  return {
    timers,
    now: () => now,
    after(ms, run) {
      const timer = { at: now + Math.max(0, ms), run };
      timers.add(timer);
      return () => void timers.delete(timer);
    },
    /** Runs the timers that fall due on the way, each with the promises that it settles. */
    async advance(ms) {
      const end = now + ms;
      await settle();
      for (let timer = next(); timer && timer.at <= end; timer = next()) {
        timers.delete(timer);
        now = timer.at;
        timer.run();
        await settle();
      }
      now = end;
    },
    goTo(time) {
      return this.advance(Date.parse(time) - now);
    },
  };
}
