// The library shares its host's event loop, so long work is cut into slices:
//   if (sliceSpent()) await nextSlice();
// The budget is per turn of the loop and shared by all feeds, since many small polls stall it as one large one does.

const SLICE_MS = 2;

const waiting: (() => void)[] = [];
let sliceStart: number | undefined;

function beginSlice(): number {
  sliceStart = performance.now();
  setImmediate(endSlice);
  return sliceStart;
}

function endSlice(): void {
  sliceStart = undefined;
  const next = waiting.shift();
  if (!next) return;
  beginSlice();
  next();
}

/** Whether this turn of the event loop has had its share of our work. */
export function sliceSpent(): boolean {
  return performance.now() - (sliceStart ?? beginSlice()) > SLICE_MS;
}

/** Resolves in a later turn of the event loop; those who wait take turns. */
export function nextSlice(): Promise<void> {
  if (sliceStart === undefined) beginSlice();
  return new Promise((resolve) => waiting.push(resolve));
}
