import { expect, test, vi } from 'vitest';
import { diskUsage, purge } from '../../src/admin/index.js';
import { sharedBrokers, uniqueName } from '../support/broker.js';

vi.mock('@platformatic/kafka', () => {
  throw new Error('Cannot find package');
});

test('without @platformatic/kafka, the calls that need it say what to install and the others work', async () => {
  const kafka = { brokers: sharedBrokers() };
  await expect(diskUsage({ kafka })).rejects.toMatchObject({
    code: 'config',
    message: expect.stringContaining('npm install @platformatic/kafka'),
  });
  expect(await purge({ name: uniqueName(), kafka })).toEqual({ deleted: [] });
});
