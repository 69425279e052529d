import { hash } from 'node:crypto';
import { z } from 'zod';
import { aFunction, problemsOf, refuse } from '../config/entry-points.js';
import type { RssSourceOptions, Serializer } from '../index.js';
import { readSettings, type Settings } from './settings.js';

/** Options of `fromConnectConfig`. */
export interface ConnectConfigOptions {
  /**
   * Takes the place of `value.converter`, whichever that is.
   * @defaultValue none: only Kafka's `JsonConverter` is accepted
   */
  format?: Serializer;
}

/** A source's config that lacks only `kafka`. */
export interface ConnectSourceConfig extends Omit<RssSourceOptions, 'tasks' | 'offsetStore' | 'transaction'> {
  name: string;
  feeds: string[];
  topic: string;
  pollIntervalMs: number;
  format: 'connect-json' | 'connect-payload' | Serializer;
  key: null;
}

const optionsSchema = z.strictObject({
  format: aFunction<Serializer>().optional(),
});

// Connect knows a plugin by its full name, its simple name, and that less the kind of plugin.
const CONNECTOR = /^(?:org\.kaliy\.kafka\.connect\.rss\.RssSourceConnector|RssSource(?:Connector)?)$/;
const JSON_CONVERTER = /^(?:org\.apache\.kafka\.connect\.json\.JsonConverter|Json(?:Converter)?)$/;
/** These all write the connector's null key as null. */
const KEY_CONVERTER =
  /^(?:(?:org\.apache\.kafka|io\.confluent)\.connect\.[\w.]+|(?:Json|String|ByteArray|Avro|Protobuf|JsonSchema)(?:Converter)?)$/;
const PROVIDER_VARIABLE = /\$\{[^{}:]*:[^{}]*\}/;
const JAVA_INT_MAX = 2 ** 31 - 1;

/** A connector's name may hold anything; a source's goes into a topic's. The digest keeps two such names apart. */
export function sourceNameOf(connector: string): string {
  if (/^[\w.-]{1,200}$/.test(connector)) return connector;
  return `${connector.replace(/[^\w.-]+/g, '-').slice(0, 180)}-${hash('sha256', connector).slice(0, 8)}`;
}

/** Reads settings, and notes what is wrong with each so that one error can name them all. */
function createReader(settings: Settings) {
  const problems: string[] = [];

  function text(key: string, fallback?: string): string {
    const value = settings.get(key) || fallback;
    if (value === undefined) problems.push(`${key} is missing`);
    else if (PROVIDER_VARIABLE.test(value))
      problems.push(`${key} refers to a config provider: put in the value itself`);
    else return value;
    return fallback ?? '';
  }

  function integer(key: string, fallback: number, least: number): number {
    const value = text(key, String(fallback));
    if (!/^\+?\d+$/.test(value) || Number(value) < least || Number(value) > JAVA_INT_MAX) {
      problems.push(`${key} must be a whole number from ${least} up, not "${value}"`);
    }
    return Number(value);
  }

  return { problems, text, integer };
}

type Reader = ReturnType<typeof createReader>;

function feedsOf({ text, problems }: Reader): string[] {
  const urls = text('rss.urls').split(/\s+/).filter(Boolean);
  const byDocument = new Map<string, string>();
  urls.forEach((url, index) => {
    // By its place, since a URL that cannot be parsed cannot be cleared of its secrets.
    if (!/^https?:\/\//i.test(url) || !URL.parse(url)) {
      problems.push(`rss.urls: entry ${index + 1} is not an http or https URL (spaces separate the entries)`);
      return;
    }
    // The connector takes two spellings of one URL, which a source would refuse.
    const document = new URL(url).href.replace(/#.*/, '');
    if (!byDocument.has(document)) byDocument.set(document, url);
  });
  return [...byDocument.values()];
}

function formatOf({ text, problems }: Reader): 'connect-json' | 'connect-payload' {
  const converter = text('value.converter', '');
  // Without a converter of its own a connector gets the worker's, with the worker's settings for it.
  if (!converter) return 'connect-json';
  if (!JSON_CONVERTER.test(converter)) {
    problems.push(`value.converter ${converter} cannot be honoured: pass { format } with a serializer in its place`);
  }
  const enable = text('value.converter.schemas.enable', 'true').toLowerCase();
  if (enable !== 'true' && enable !== 'false') problems.push('value.converter.schemas.enable must be true or false');
  return enable === 'false' ? 'connect-payload' : 'connect-json';
}

function checkPlugins({ text, problems }: Reader): void {
  const connector = text('connector.class', 'RssSourceConnector');
  if (!CONNECTOR.test(connector)) {
    problems.push(`connector.class ${connector} is not org.kaliy.kafka.connect.rss.RssSourceConnector`);
  }
  const keyConverter = text('key.converter', 'JsonConverter');
  if (!KEY_CONVERTER.test(keyConverter)) {
    problems.push(`key.converter ${keyConverter} cannot be honoured: remove it, and set \`key\` if it made keys`);
  }
  for (const alias of text('transforms', '')
    .split(/[\s,]+/)
    .filter(Boolean)) {
    const type = text(`transforms.${alias}.type`, 'no type');
    problems.push(
      `transforms: ${alias} (${type}) cannot be honoured: remove it, and do its work with the source's \`transform\``,
    );
  }
}

/**
 * Turns the config of `org.kaliy.kafka.connect.rss.RssSourceConnector` into a source's, whose records have the
 * connector's shape. Throws a `config` error that names each setting it cannot honour.
 *
 * @param connectorConfig The text of the `.properties` file, or the REST API's JSON, as text or parsed: flat, or
 * `{ name, config }`.
 */
export function fromConnectConfig(
  connectorConfig: string | object,
  options: ConnectConfigOptions = {},
): ConnectSourceConfig {
  refuse(problemsOf(optionsSchema, options));
  const reader = createReader(readSettings(connectorConfig));
  const config: ConnectSourceConfig = {
    name: sourceNameOf(reader.text('name')),
    feeds: feedsOf(reader),
    topic: reader.text('topic'),
    pollIntervalMs: reader.integer('sleep.seconds', 60, 0) * 1_000,
    format: options.format ?? formatOf(reader),
    key: null,
  };
  // Checked but not kept: one process polls all feeds at once, and further processes share them unasked.
  reader.integer('tasks.max', 1, 1);
  checkPlugins(reader);
  refuse(reader.problems);
  return config;
}
