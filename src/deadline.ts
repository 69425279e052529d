/** Waits until the work settles, either way, or the time is up. Tells whether it settled. */
export async function settlesWithin(ms: number, work: Promise<unknown>): Promise<boolean> {
  let timer: NodeJS.Timeout | undefined;
  const late = new Promise<boolean>((resolve) => {
    timer = setTimeout(resolve, ms, false);
  });
  const settled = await Promise.race([Promise.allSettled([work]).then(() => true), late]);
  clearTimeout(timer);
  return settled;
}
