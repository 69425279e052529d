import { expect, test } from 'vitest';
import { select } from '../../src/cli/selection.js';
import { rig, setClock } from '../core/rig.js';
import { feedOf } from '../support/feeds.js';

const DAY = 86_400_000;

test('the time for which a feed was paused does not count as failing', async () => {
  setClock('2030-01-01');
  const { open, url } = await rig({ '/sound': feedOf('a'), '*': { status: 404 } });
  const feeds = ['sound', 'dead', 'paused early', 'paused late'].map((id) => ({ id, url: url(`/${id}`) }));
  const source = open({ feeds });
  await source.pollOnce();
  await source.pause('paused early');
  setClock(Date.now() + 31 * DAY);
  await source.pollOnce();
  await source.pause('paused late');

  const answers = { silentTasks: 0, feeds: source.status().feeds.map((row) => ({ ...row, owner: 'this' })) };
  const selected = await select({}, { list: async () => feeds }, {}, { failingFor: 30 * DAY }, answers);
  expect(selected.feeds.map(({ id }) => id)).toEqual(['dead', 'paused late']);
});
