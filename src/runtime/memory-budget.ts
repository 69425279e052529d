/** One piece of work's share of a memory budget. */
export interface Reservation {
  /**
   * Counts bytes that are about to be in memory. Gives a promise only if the work has to wait for room; that promise
   * rejects if the work is cancelled meanwhile.
   */
  grow(bytes: number): Promise<void> | undefined;
}

/** A reservation as its owner sees it. */
export interface OwnedReservation extends Reservation {
  /** The wait also ends, over the limit, once `mustGoOn` holds. That is asked whenever any reservation shrinks. */
  grow(bytes: number, mustGoOn?: () => boolean): Promise<void> | undefined;
  /** Whether it has outgrown the part of the budget that is kept for small work. */
  isLarge(): boolean;
  /** Whether it is the one that may exceed the limit. */
  isOverdrawn(): boolean;
  /** Its work is done, and leaves this many bytes in memory. Never waits. */
  settle(bytes: number): void;
  /** Gives all its room back. Safe twice. */
  release(): void;
}

const FIELD_BYTES = 32;

/** About how much memory plain data takes. */
export function bytesOf(value: unknown): number {
  if (typeof value === 'string') return FIELD_BYTES + 2 * value.length;
  if (typeof value !== 'object' || value === null) return FIELD_BYTES;
  if (ArrayBuffer.isView(value)) return FIELD_BYTES + value.byteLength;
  let bytes = FIELD_BYTES;
  if (Array.isArray(value)) for (const part of value) bytes += bytesOf(part);
  else for (const name in value) bytes += bytesOf(value[name as keyof object]);
  return bytes;
}

/** Large work may fill this much of the budget, so that small work passes it. */
const LARGE_SHARE = 3 / 4;
/** Work is large above this share of the budget. */
export const SMALL_SHARE = 1 / 128;

/** What one reservation holds. */
interface Account {
  bytes: number;
  /** With the bytes that it waits for. */
  wanted: number;
  settled: boolean;
  released: boolean;
}

interface Waiter {
  account: Account;
  bytes: number;
  mustGoOn: (() => boolean) | undefined;
  resolve(): void;
  reject(error: Error): void;
}

/**
 * Keeps what is in memory under a limit. One reservation at a time may exceed it, so that work of any size can be done
 * and half-done work cannot wait on each other for ever.
 */
export class MemoryBudget {
  readonly limit: number;
  readonly #listeners = new Set<() => void>();
  /** Without the overdrawn account. */
  #used = 0;
  #overdrawn: Account | undefined;
  #waiters: Waiter[] = [];

  constructor(limit: number) {
    this.limit = limit;
  }

  /** Calls back, in a microtask, after work has begun or ceased to wait, until the returned function is called. */
  onChange(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  get bytes(): number {
    return this.#used + (this.#overdrawn?.bytes ?? 0);
  }

  /** Whether any work waits for room. */
  get contended(): boolean {
    return this.#waiters.length > 0;
  }

  /** Whether even small work has to wait. */
  get full(): boolean {
    return this.#waiters.some(({ account }) => !this.#isLarge(account));
  }

  reserve(): OwnedReservation {
    const account: Account = { bytes: 0, wanted: 0, settled: false, released: false };
    return {
      grow: (bytes, mustGoOn) => this.#grow(account, bytes, mustGoOn),
      settle: (bytes) => this.#settle(account, bytes),
      release: () => this.#release(account),
      isLarge: () => this.#isLarge(account),
      isOverdrawn: () => this.#overdrawn === account,
    };
  }

  #changed(): void {
    for (const listener of this.#listeners) queueMicrotask(listener);
  }

  #isLarge({ wanted }: Account): boolean {
    return wanted > this.limit * SMALL_SHARE;
  }

  #grow(account: Account, bytes: number, mustGoOn: Waiter['mustGoOn']): Promise<void> | undefined {
    if (account.released) return undefined;
    account.wanted += bytes;
    if (this.#grant(account, bytes, mustGoOn)) return undefined;
    const granted = new Promise<void>((resolve, reject) =>
      this.#waiters.push({ account, bytes, mustGoOn, resolve, reject }),
    );
    this.#changed();
    return granted;
  }

  #grant(account: Account, bytes: number, mustGoOn: Waiter['mustGoOn']): boolean {
    if (account !== this.#overdrawn) {
      const fits = this.#used + bytes <= this.limit * (this.#isLarge(account) ? LARGE_SHARE : 1);
      if (fits || (this.#overdrawn && mustGoOn?.())) this.#used += bytes;
      else if (this.#overdrawn) return false;
      else {
        this.#overdrawn = account;
        this.#used -= account.bytes;
      }
    }
    account.bytes += bytes;
    return true;
  }

  #settle(account: Account, bytes: number): void {
    if (account.released) return;
    if (account !== this.#overdrawn) this.#used += bytes - account.bytes;
    account.bytes = account.wanted = bytes;
    account.settled = true;
    this.#wake();
  }

  #release(account: Account): void {
    const cancelled = this.#waiters.filter((waiter) => waiter.account === account);
    if (cancelled.length > 0) this.#waiters = this.#waiters.filter((waiter) => waiter.account !== account);
    if (account === this.#overdrawn) {
      this.#overdrawn = undefined;
      account.bytes = 0;
    }
    this.#settle(account, 0);
    account.released = true;
    for (const { reject } of cancelled) reject(new Error('The reservation was released'));
    if (cancelled.length > 0) this.#changed();
  }

  #wake(): void {
    const overdrawn = this.#overdrawn;
    if (overdrawn?.settled && this.#used + overdrawn.bytes <= this.limit) {
      this.#used += overdrawn.bytes;
      this.#overdrawn = undefined;
    }
    const before = this.#waiters;
    if (before.length === 0) return;
    this.#waiters = [];
    for (const waiter of before) {
      if (this.#grant(waiter.account, waiter.bytes, waiter.mustGoOn)) waiter.resolve();
      else this.#waiters.push(waiter);
    }
    if (this.#waiters.length < before.length) this.#changed();
  }
}
