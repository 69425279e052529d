// Callback URLs. Each carries its feed's key, encrypted, so that any process with the secret can answer it.
import { createCipheriv, createDecipheriv, createHmac, timingSafeEqual } from 'node:crypto';
import { unescape as percentDecode } from 'node:querystring';
import type { PushOptions } from '../config/options.js';
import type { Hub } from '../dedupe/state.js';

const CIPHER = 'aes-256-gcm';
const [ID_BYTES, TAG_BYTES, TOPIC_BYTES] = [12, 16, 8];

/** What one subscription's URL stands for. */
export interface Callback {
  /** Differs for each feed, hub, topic, `push.url` and `push.secret`. */
  id: string;
  /** The feed's key. */
  key: string;
  /** The key with which the hub signs its pings. */
  secret: string;
  isFor(topic: string): boolean;
}

export class Callbacks {
  readonly #base: string;
  readonly #derive: (...parts: string[]) => Buffer;
  readonly #key: Buffer;

  constructor(name: string, { url, secret }: PushOptions) {
    this.#base = new URL(url).href.replace(/\/?$/, '/');
    this.#derive = (...parts) =>
      createHmac('sha256', secret)
        .update(JSON.stringify([name, ...parts]))
        .digest();
    this.#key = this.#derive('key');
  }

  idOf(key: string, { url, topic, namedBy }: Hub): string {
    return this.#derive(namedBy ? 'named' : 'given', key, url, topic, this.#base).toString('hex', 0, ID_BYTES);
  }

  /** The id is the cipher's nonce. It follows from all that is encrypted, so no two texts share one. */
  urlOf(key: string, hub: Hub): string {
    const id = Buffer.from(this.idOf(key, hub), 'hex');
    const cipher = createCipheriv(CIPHER, this.#key, id);
    const text = Buffer.concat([cipher.update(this.#digestOf(hub.topic)), cipher.update(key), cipher.final()]);
    return this.#base + Buffer.concat([id, cipher.getAuthTag(), text]).toString('base64url');
  }

  secretOf(id: string): string {
    return this.#derive('signature', id).toString('hex');
  }

  /** Reads the last segment of a path. Gives nothing unless `urlOf` made it. */
  open(path: string): Callback | undefined {
    const segment = path.slice(path.lastIndexOf('/') + 1);
    const bytes = Buffer.from(segment, 'base64url');
    if (bytes.length <= ID_BYTES + TAG_BYTES + TOPIC_BYTES || bytes.toString('base64url') !== segment) return undefined;
    const decipher = createDecipheriv(CIPHER, this.#key, bytes.subarray(0, ID_BYTES));
    decipher.setAuthTag(bytes.subarray(ID_BYTES, ID_BYTES + TAG_BYTES));
    const text = decipher.update(bytes.subarray(ID_BYTES + TAG_BYTES));
    try {
      decipher.final();
    } catch {
      return undefined;
    }
    const id = bytes.toString('hex', 0, ID_BYTES);
    const isFor = (topic: string) => timingSafeEqual(this.#digestOf(topic), text.subarray(0, TOPIC_BYTES));
    return { id, key: text.toString('utf8', TOPIC_BYTES), secret: this.secretOf(id), isFor };
  }

  /** A hub may give a topic back in another spelling. */
  #digestOf(topic: string): Buffer {
    return this.#derive('topic', percentDecode(URL.parse(topic)?.href ?? topic)).subarray(0, TOPIC_BYTES);
  }
}
