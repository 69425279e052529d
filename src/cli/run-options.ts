// What a config file holds beyond the library's options. Only a file that has some of it loads this module.
import { z } from 'zod';
import { aFunction, problemsOf, refuse, sourceSchema } from '../config/entry-points.js';
import type { RssSource, RssSourceOptions } from '../index.js';
import { alertSchema, emailSchema, hasChannel } from '../ops/alerts/options.js';
import { archiveSchema } from '../ops/archive/options.js';
import type { AlertOptions, ArchiveOptions, EmailOptions, MailTransport, SlaOptions } from '../ops/index.js';
import { slaSchema } from '../ops/sla/options.js';
import { convert, type Options } from './typed.js';

export interface RegistryFormat {
  /** The Schema Registry's URL, alone or with a login. The item's schema is registered as `<topic>-value`. */
  registry: string | { url: string; username?: string; password?: string };
}

export type RegistryFormats = Partial<Record<'avro' | 'protobuf' | 'jsonSchema', RegistryFormat>>;

export interface FileEmail extends Omit<EmailOptions, 'transport'> {
  /** The mail server, such as `smtps://user:password@mail.example.org`. Needs the package `nodemailer`. */
  transport: string | MailTransport;
}

export interface RunOptions {
  /** Whom to tell of failing feeds, gaps, outages and violated SLAs. */
  alerts?: Omit<AlertOptions, 'email' | 'slas'> & { email?: FileEmail };
  /** How many records each window of time must bring. Their counts are kept in the source's store. */
  slas?: SlaOptions[];
  /** Keeps a copy of each committed record on disk. */
  archive?: ArchiveOptions;
  /**
   * How an item is written: as JSON, in one of the Kafka Connect connector's two forms, or through a Schema Registry,
   * which needs the package `@confluentinc/schemaregistry`.
   * @defaultValue `'json'`
   */
  format?: RssSourceOptions['format'] | RegistryFormats;
  /** Gets the source before it starts, and is awaited. */
  setup?(source: RssSource): unknown;
}

/** The config file. `scripts/config-schema.mjs` takes its descriptions from here. */
export interface ConfigFile extends Partial<Omit<RssSourceOptions, 'format'>>, RunOptions {}

/** A password with `/`, `?` or `#` would end the URL's login early, and its first part would be taken for the host. */
function hasWholeLogin(text: string): boolean {
  try {
    const { username, password, pathname, search, hash } = new URL(text);
    decodeURIComponent(username + password);
    return !hash && !(pathname + (username ? '' : search)).includes('@');
  } catch {
    return false;
  }
}

const serverUrl = (scheme: string) =>
  z
    .string()
    .refine(
      (url) => new RegExp(`^${scheme}s?://[^/]`, 'i').test(url) && hasWholeLogin(url),
      `must be a URL that starts with ${scheme}:// or ${scheme}s://, with any password percent-encoded`,
    );

const registry = z.union([
  z
    .strictObject({ url: serverUrl('http'), username: z.string().optional(), password: z.string().optional() })
    .refine(({ username, password }) => username !== undefined || !password, 'needs a username with its password'),
  serverUrl('http'),
]);
const registryFormat = z.strictObject({ registry }).optional();
const registryFormats = z
  .strictObject({ avro: registryFormat, protobuf: registryFormat, jsonSchema: registryFormat })
  .refine((formats) => Object.values(formats).filter(Boolean).length === 1, {
    error: 'must have one of avro, protobuf and jsonSchema',
    when: ({ issues }) => issues.length === 0,
  });

const { slas: _, ...alertShape } = alertSchema.shape;
const transport = z.union([serverUrl('smtp'), emailSchema.shape.transport]);

const runSchema = z
  .object({
    alerts: z.strictObject({ ...alertShape, email: emailSchema.extend({ transport }).optional() }).check(hasChannel),
    slas: z.array(slaSchema),
    archive: archiveSchema,
    format: z.union(
      [sourceSchema.shape.format, registryFormats],
      "must be 'json', 'connect-json', 'connect-payload', a function, or an object such as { avro: { registry } }",
    ),
    setup: aFunction(),
  })
  .partial();

/** The whole file, for its JSON Schema. */
export const fileSchema = () => sourceSchema.partial().extend({ ...runSchema.shape, $schema: z.string().optional() });

/** Throws a `config` error that names each wrong option. */
export function checkRunOptions(options: Options, isData: boolean): RunOptions {
  if (isData) convert(options, runSchema);
  refuse(problemsOf(runSchema, options));
  return options;
}
