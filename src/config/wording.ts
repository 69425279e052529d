// What a schema wants and what it was given, in the library's words. A value is never quoted: it may be a secret.
import type { z } from 'zod';

function either(forms: readonly string[]): string {
  const first = forms.slice(0, -1).join(', ');
  return `${first}${first.endsWith(' or more') ? ',' : ''}${first && ' or '}${forms.at(-1)}`;
}

const anyOf = (values: readonly unknown[]): string =>
  either(values.map((value) => (typeof value === 'string' ? `'${value}'` : String(value))));

export function kindOf(value: unknown): string {
  if (value === null || value === undefined || typeof value === 'boolean') return String(value);
  if (typeof value === 'number') return Number.isFinite(value) ? 'a number' : String(value);
  if (value instanceof Date) return Number.isNaN(+value) ? 'an invalid Date' : 'a Date';
  if (value instanceof Promise) return 'a promise';
  if (value instanceof Map) return 'a Map';
  if (Array.isArray(value)) return 'a list';
  return typeof value === 'object' ? 'an object' : `a ${typeof value}`;
}

function numberForm({ _zod }: z.core.$ZodNumber): string {
  let [kind, least, most] = ['a number', '', ''];
  for (const { _zod: check } of (_zod.def.checks ?? []) as z.core.$ZodChecks[]) {
    const { def } = check;
    if (def.check === 'number_format') kind = 'a whole number';
    if (def.check === 'greater_than') least = def.inclusive ? `, ${def.value} or more` : ` above ${def.value}`;
    if (def.check === 'less_than') most = `, ${def.inclusive ? 'at most' : 'below'} ${def.value}`;
  }
  return ('format' in _zod.def ? 'a whole number' : kind) + least + most;
}

const names = new WeakMap<z.core.$ZodType, string>();

/** Gives a schema the words for what it allows. They read on from "must be". */
export function named<Schema extends z.ZodType>(what: string, schema: Schema): Schema {
  names.set(schema, what);
  return schema;
}

/** A schema with one more check is a copy, which keeps the name. */
const nameOf = (schema?: z.core.$ZodType): string | undefined =>
  schema && (names.get(schema) ?? nameOf(schema._zod.parent));

/** The forms that a schema allows. */
function formsOf(schema: z.core.$ZodType): string[] {
  const name = nameOf(schema);
  if (name) return [name];
  const { def } = (schema as z.core.$ZodTypes)._zod;
  if ('innerType' in def) return formsOf(def.innerType);
  switch (def.type) {
    case 'union':
      return 'discriminator' in def ? [`{ ${def.discriminator}, ... }`] : def.options.flatMap(formsOf);
    case 'pipe':
      return formsOf(def.in._zod.def.type === 'transform' ? def.out : def.in);
    case 'enum':
    case 'literal':
      return [...(schema._zod.values ?? [])].map((value) => anyOf([value]));
    case 'boolean':
      return ['true', 'false'];
    case 'number':
      return [numberForm(schema as z.core.$ZodNumber)];
    case 'array':
      return ['a list'];
    case 'date':
      return ['a Date'];
    case 'object': {
      const required = Object.keys(def.shape).filter((name) => !def.shape[name]?._zod.optin);
      return [required.length > 0 ? `{ ${required.join(', ')} }` : 'an object'];
    }
    default:
      return [def.type === 'record' ? 'an object' : `a ${def.type}`];
  }
}

/** The message for an issue whose schema has none of its own. It is given to each parse, as zod's config is the host's. */
export function wording(issue: z.core.$ZodRawIssue): string {
  const { inst, schema = inst } = issue as { inst?: z.core.$ZodType; schema?: z.core.$ZodType };
  if (issue.code === 'invalid_union' && Array.isArray(issue.options)) return `must be ${anyOf(issue.options)}`;
  if (issue.code === 'invalid_key') return 'must have no empty name';
  if ((issue.code === 'too_small' || issue.code === 'too_big') && ['string', 'array'].includes(issue.origin)) {
    const unit = issue.origin === 'string' ? 'characters' : 'entries';
    if (issue.code === 'too_big') return `must have at most ${issue.maximum} ${unit}`;
    if (issue.minimum !== 1) return `must have at least ${issue.minimum} ${unit}`;
    return issue.origin === 'string' ? 'must not be empty' : 'must not be an empty list';
  }
  if (issue.code === 'too_big' && issue.origin === 'int') return `must be at most ${issue.maximum}`;
  return schema ? `must be ${either([...new Set(formsOf(schema))])}` : 'is not allowed';
}
