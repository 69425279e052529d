import { isUtf8 } from 'node:buffer';
import { z } from 'zod';
import { RssSourceError } from '../runtime/errors.js';
import { parseJson } from './settings.js';

/** For each feed's URL as the connector had it, its `sent_items`; nothing where that cannot be read. */
export type ConnectOffsets = Map<string, string | undefined>;

const partition = z.object({ url: z.string() });
const offset = z.object({ sent_items: z.string() });
const restAnswer = z.object({ offsets: z.array(z.object({ partition, offset: offset.nullable() })) });

/** With schemas enabled, `JsonConverter` wraps what it writes. An old worker's internal converter may have had them. */
export const maybeEnveloped = <T>(payload: z.ZodType<T>) =>
  z.union([payload, z.object({ payload }).transform((envelope) => envelope.payload)]);
/** Of the offsets topic. A key that does not fit belongs to another kind of connector. */
export const recordKey = maybeEnveloped(z.tuple([z.string(), partition]));
export const recordValue = maybeEnveloped(offset.nullable());

/** Reads the answer to `GET /connectors/{name}/offsets`, as text or parsed. */
export function offsetsOfRest(answer: string | object): ConnectOffsets {
  const { data, error } = restAnswer.safeParse(typeof answer === 'string' ? parseJson(answer, 'offsets') : answer);
  if (!data) {
    throw new RssSourceError(
      'config',
      'offsets is not what GET /connectors/{name}/offsets gives for the RSS connector: ' +
        `${error.issues[0]?.path.join('.') || 'the whole'} is missing or wrong`,
    );
  }
  return new Map(data.offsets.flatMap(({ partition, offset }) => (offset ? [[partition.url, offset.sent_items]] : [])));
}

export function parseAs<T>(schema: z.ZodType<T>, bytes: Buffer): T | undefined {
  try {
    return schema.safeParse(JSON.parse(bytes.toString())).data;
  } catch {
    return undefined;
  }
}

/** The `title|link|id|content|author` strings in `sent_items`, or nothing if it is damaged. */
export function decodeSentItems(sentItems: string): string[] | undefined {
  const decoded: string[] = [];
  for (const part of new Set(sentItems.split('|').filter(Boolean))) {
    const bytes = Buffer.from(part, 'base64');
    // Node's decoder passes over whatever is not Base64.
    if (bytes.toString('base64') !== part || !isUtf8(bytes)) return undefined;
    decoded.push(bytes.toString());
  }
  return decoded;
}
