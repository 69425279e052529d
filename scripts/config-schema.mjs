// node --import tsx scripts/config-schema.mjs [file]
// Writes schemas/config.schema.json from the zod schema that checks a config file. The types of the options add the
// descriptions and defaults of their TSDoc, and the shape of each value that zod checks with a function.
import { execFileSync } from 'node:child_process';
import { hash } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import ts from 'typescript';
import { z } from 'zod';
import { fileSchema } from '../src/cli/run-options.ts';
import { feedInputSchema } from '../src/config/schema.ts';
import { root } from './setup/commands.mjs';

const entry = join(root, 'src/cli/run-options.ts');
const { config } = ts.readConfigFile(join(root, 'tsconfig.json'), ts.sys.readFile);
const program = ts.createProgram([entry], ts.parseJsonConfigFileContent(config, ts.sys, root).options);
const checker = program.getTypeChecker();
const exported = checker.getExportsOfModule(checker.getSymbolAtLocation(program.getSourceFile(entry)));
const fileType = checker.getDeclaredTypeOfSymbol(exported.find(({ name }) => name === 'ConfigFile'));

const VARIABLE = { $ref: '#/definitions/variable' };
const definitions = { variable: { type: 'string', pattern: '\\$\\{[A-Za-z_]' } };
/** Shorter parts are repeated rather than shared. */
const SHARED_LENGTH = 120;

const membersOf = (type) => (type.isUnion() ? type.types : [type]);
const isCallable = (type) => membersOf(type).some((member) => member.getCallSignatures().length > 0);
const isRequired = ({ flags }) => !(flags & ts.SymbolFlags.Optional);
const needsCode = (type) =>
  isCallable(type) ||
  type.getProperties().some((each) => isRequired(each) && isCallable(checker.getTypeOfSymbol(each)));

/** The outline of a type, one level deep. Nothing if a data file cannot hold it. */
function outlineOf(type) {
  const { flags, symbol } = type;
  if (type.isLiteral()) return { const: type.value };
  if (flags & (ts.TypeFlags.BooleanLiteral | ts.TypeFlags.Null)) return { const: JSON.parse(type.intrinsicName) };
  if (flags & (ts.TypeFlags.String | ts.TypeFlags.Number)) return { type: type.intrinsicName };
  if (symbol?.name === 'Date') return { type: 'string', pattern: '^\\d{4}-\\d\\d-\\d\\d' };
  // In YAML, as !!binary.
  if (symbol?.name === 'Uint8Array') return { type: 'string' };
  if (checker.isArrayType(type)) return { type: 'array', items: {} };
  if (!(flags & (ts.TypeFlags.Object | ts.TypeFlags.Intersection)) || needsCode(type)) return undefined;
  if (type.getStringIndexType()) return { type: 'object', additionalProperties: {} };
  const fields = type.getProperties();
  const required = fields.filter(isRequired).map(({ name }) => name);
  const properties = Object.fromEntries(fields.map(({ name }) => [name, {}]));
  return { type: 'object', properties, ...(required.length > 0 && { required }), additionalProperties: false };
}

function docsOf(field) {
  const plain = (parts) => parts.map(({ kind, text }) => (kind === 'link' ? '' : text)).join('');
  const words = (parts = []) => plain(parts).replace(/\s+/g, ' ');
  const usual = words(field.getJsDocTags(checker).find(({ name }) => name === 'defaultValue')?.text);
  const description = [words(field.getDocumentationComment(checker)), usual && `Default: ${usual}.`].join(' ').trim();
  const [, literal] = /^`?('[^']*'|[\d,]+|true|false)`?$/.exec(usual) ?? [];
  const value = literal && JSON.parse(literal.replaceAll(',', '').replaceAll("'", '"'));
  return { ...(description && { description }), ...(literal && { default: value }) };
}

/** Fills in the insides of a list or an object. `types` are those that the value may have. */
function withInsides(node, types) {
  if (node.type === 'array') {
    const items = types.filter(checker.isArrayType).map((type) => checker.getTypeArguments(type)[0]);
    return { ...node, items: completed(node.items, items) };
  }
  if (node.type !== 'object') return node;
  if (!node.properties) {
    const values = types.flatMap((type) => type.getStringIndexType() ?? []);
    return { ...node, additionalProperties: completed(node.additionalProperties, values) };
  }
  const properties = {};
  for (const [name, inner] of Object.entries(node.properties)) {
    const fields = types.flatMap((type) =>
      type.flags & ts.TypeFlags.StringLike ? [] : (type.getProperty(name) ?? []),
    );
    const value = completed(inner, fields.map(checker.getTypeOfSymbol));
    if (value) properties[name] = shared(name, { ...(fields[0] && docsOf(fields[0])), ...value });
  }
  return { ...node, properties };
}

/** A node of zod's, with what the types add to it. Nothing for an option that only JavaScript can give. */
function completed({ anyOf, oneOf, default: _, ...node }, given) {
  const types = given.flatMap(membersOf);
  const fromZod = anyOf ?? oneOf ?? [node];
  const isKnown = fromZod.every((each) => each.type);
  const all = isKnown
    ? fromZod.map((each) => withInsides(each, types))
    : types.flatMap((type) => (outlineOf(type) ? withInsides(outlineOf(type), [type]) : []));
  const constants = all.flatMap((each) => ('const' in each ? [each.const] : []));
  const choices = [...(constants.length > 0 ? [{ enum: constants }] : []), ...all.filter((each) => !('const' in each))];
  if (choices.length === 0) return undefined;
  // A variable stands for any single value.
  if (choices.some(({ type }) => type !== 'object' && type !== 'array')) choices.push(VARIABLE);
  if (choices.some((each) => JSON.stringify(each) === '{"type":"string"}')) choices.pop();
  const distinct = [...new Map(choices.map((each) => [JSON.stringify(each), each])).values()];
  return distinct.length > 1 ? { anyOf: distinct } : distinct[0];
}

const names = new Map();

/** The source, its profiles and its feeds take the same options, which are written once. */
function shared(name, node) {
  const text = JSON.stringify(node);
  if (text.length < SHARED_LENGTH) return node;
  if (!names.has(text)) names.set(text, `${name}-${hash('sha256', text).slice(0, 4)}`);
  definitions[names.get(text)] = node;
  return { $ref: `#/definitions/${names.get(text)}` };
}

function override({ zodSchema: { def }, jsonSchema, path }) {
  // The command line reads these texts as a list and as a number.
  if (path.at(-1) === 'brokers') jsonSchema.anyOf = [{ ...jsonSchema }, { type: 'string' }];
  if (def.values?.[0] === Infinity) Object.assign(jsonSchema, { type: 'string', const: 'Infinity' });
  // Such a limit is Node's, and differs between its versions.
  if (jsonSchema.maximum >= 2 ** 32) delete jsonSchema.maximum;
  delete jsonSchema.format;
}

// The entries of `feeds` are checked one by one.
const whole = fileSchema().extend({ feeds: z.array(feedInputSchema).optional() });
const { $schema, ...fromZod } = z.toJSONSchema(whole, {
  target: 'draft-7',
  io: 'input',
  unrepresentable: 'any',
  override,
});
const schema = {
  $schema,
  title: 'The config file of kafka-rss-source',
  ...completed(fromZod, [fileType]),
  definitions,
};

const [file = join(root, 'schemas/config.schema.json')] = process.argv.slice(2);
const biome = join(root, 'node_modules/.bin/biome');
writeFileSync(
  file,
  execFileSync(biome, ['format', '--stdin-file-path=schema.json'], { input: JSON.stringify(schema), cwd: root }),
);
