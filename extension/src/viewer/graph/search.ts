/** Finds statements by name, operation, shape, dtype or line. */

/** What is searched of a node. All but `line` is in lower case. */
export interface Searchable {
  name: string;
  op: string;
  expr: string;
  meta: string;
  file: string;
  line: number | undefined;
}

export type Matcher = (node: Searchable) => boolean;

const DTYPES: [RegExp, string][] = [
  [/^bfloat(?=\d)/, 'bf'],
  [/^float(?=\d)/, 'f'],
  [/^uint(?=\d)/, 'u'],
  [/^int(?=\d)/, 'i'],
  [/^complex(?=\d)/, 'c'],
];
const TERM = /(?:\S*[[(][^\])]*[\])]\S*)|\S+/g;

export function searchable(fields: Searchable): Searchable {
  const { name, op, expr, meta, file, line } = fields;
  return {
    name: name.toLowerCase(),
    op: op.toLowerCase(),
    expr: expr.toLowerCase(),
    // A shape is found with and without the mesh's axes: `f32[32@data,20]`.
    meta: (meta.includes('@') ? `${meta} ${meta.replace(/@[^,\]]*/g, '')}` : meta).toLowerCase(),
    file: file.toLowerCase(),
    line,
  };
}

/** Every word must match. Undefined for a query without words. */
export function matcherFor(query: string): Matcher | undefined {
  const text = query.toLowerCase().replace(/\bline[\s:]+(?=\d)/g, ':');
  const terms = (text.match(TERM) ?? []).map(termMatcher);
  return terms.length > 0 ? (node) => terms.every((matches) => matches(node)) : undefined;
}

function termMatcher(term: string): Matcher {
  const [, field, value = ''] = /^(name|op|shape|dtype):(.*)$/.exec(term) ?? [];
  if (field === 'name') return ({ name }) => name.includes(value);
  if (field === 'op') return ({ op }) => op.includes(value);
  if (field === 'shape') return hasMeta(`[${sizesOf(value)}]`);
  if (field === 'dtype') return hasDtype(value);

  const [, inFile, number] = /^(|in\[\d+\]|\S+\.py):(\d+)$/.exec(term) ?? [];
  if (inFile !== undefined) {
    return ({ file, line }) => line === Number(number) && file.endsWith(inFile);
  }
  const inWords: Matcher = ({ name, op, expr }) =>
    name.includes(term) || op.includes(term) || expr.includes(term);
  const inMeta = metaMatcher(term);
  return (node) => inWords(node) || inMeta(node);
}

function metaMatcher(term: string): Matcher {
  const [, dtype, sizes] = /^(\w*)[[(](.*)[\])]$/.exec(term) ?? [];
  if (dtype) return hasDtype(dtype, `${sizesOf(sizes ?? '')}]`);
  if (sizes !== undefined) return hasMeta(`[${sizesOf(sizes)}]`);
  if (/^\d+([x×]\d+)+$/.test(term)) return hasMeta(`[${sizesOf(term)}]`);
  if (/^\d+$/.test(term)) {
    const axis = new RegExp(`[[,]${term}[\\],]`);
    return ({ meta }) => axis.test(meta);
  }
  if (/[[,*]|@\w/.test(term)) return hasMeta(term);
  return hasDtype(term);
}

function sizesOf(shape: string): string {
  return shape
    .replace(/^[[(]|[\])]$/g, '')
    .replace(/(?<=\d)[x×](?=\d)/g, ',')
    .replace(/\s|,\s*$/g, '');
}

function hasMeta(text: string): Matcher {
  return ({ meta }) => meta.replaceAll(' ', '').includes(text);
}

/** `f16` must not find `bf16`. */
function hasDtype(name: string, sizes = ''): Matcher {
  const short = DTYPES.reduce((text, [long, letters]) => text.replace(long, letters), name);
  const [first, later] = [`${short}[${sizes}`, ` ${short}[${sizes}`];
  return ({ meta }) => meta.startsWith(first) || meta.includes(later);
}
