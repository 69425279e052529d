import pLimit, { type LimitFunction } from 'p-limit';
import type { OffsetStore } from './types/adapters.js';

const sharing = new WeakMap<OffsetStore, { inTurn: LimitFunction; users: Set<object> }>();

/**
 * One user's view of a store that a source and its SLAs may all have been given. Their calls take turns; the first to
 * come opens the store and the last to leave closes it.
 */
export function shareStore(store: OffsetStore): Required<OffsetStore> {
  const shared = sharing.get(store) ?? { inTurn: pLimit(1), users: new Set() };
  sharing.set(store, shared);
  const { inTurn, users } = shared;
  const view: Required<OffsetStore> = {
    open: (context) =>
      inTurn(async () => {
        if (users.size === 0) await store.open?.(context);
        users.add(view);
      }),
    load: (keys, context) => inTurn(() => store.load(keys, context)),
    save: (changes, context) => inTurn(() => store.save(changes, context)),
    close: () =>
      inTurn(async () => {
        users.delete(view);
        if (users.size === 0) await store.close?.();
      }),
  };
  return view;
}
