/** The view model that the kernel sends, and its validation. docs/view-format.md describes it. */
import * as v from 'valibot';

export const VERSION = 1;

export const LEAF_KINDS = ['input', 'output', 'api', 'method', 'host'] as const;
export const GROUP_KINDS = ['call', 'layer', 'transform', 'loop'] as const;
/** A `chunk` is a run of siblings too long to show at once. */
export const KINDS = [...LEAF_KINDS, ...GROUP_KINDS, 'chunk'] as const;
// prettier-ignore
export const FLAGS = [
  'error', 'promotion', 'broadcast', 'break', 'retraced', 'write', 'guard', 'backward',
] as const;

export const integer = v.pipe(v.number(), v.safeInteger());
export const count = v.pipe(integer, v.minValue(0));
const flag = v.nullish(v.boolean(), false);
const optionalText = v.nullish(v.string(), '');
const listOf = <Item extends v.GenericSchema>(item: Item) => v.nullish(v.array(item), () => []);
const flags = listOf(v.picklist(FLAGS));
const values = listOf(v.object({ name: v.string(), meta: v.string(), stop_gradient: flag }));
const totals = v.object({ params: optionalText, exact: optionalText, computed: optionalText });
const span = v.object({
  file: v.string(),
  line: integer,
  column: integer,
  end_line: integer,
  end_column: integer,
  text: v.string(),
});

const collective = v.object({ kind: v.string(), count, bytes: count });

const varyingName = v.union([
  v.object({ node: integer, names: v.array(v.string()) }),
  v.object({ node: integer, before: v.string(), start: integer, step: integer, after: v.string() }),
]);

const node = v.object({
  id: integer,
  parent: v.nullable(integer),
  kind: v.picklist(KINDS),
  label: v.string(),
  op: v.string(),
  expr: v.string(),
  meta: v.string(),
  path: v.nullish(v.string()),
  span: v.nullish(span),
  count: v.nullish(count),
  first: v.nullish(count),
  counts_down_from: v.nullish(count),
  varying: listOf(varyingName),
  is_run: flag,
  operands: values,
  results: values,
  params: values,
  param_arrays: v.nullish(integer),
  totals: v.nullish(totals),
  collectives: listOf(collective),
  stop_gradient: flag,
  forward: v.nullish(integer),
  contexts: listOf(v.string()),
  flags,
  hazards: listOf(integer),
  withheld: v.nullish(v.object({ start: count, stop: count, size: count, flags })),
});

const finding = { node: v.nullable(integer), reason: v.string(), span: v.nullish(span), count };
const graphBreak = v.object({ ...finding, hint: v.string() });
const plainFinding = v.object(finding);

const edge = v.object({
  from: integer,
  to: integer,
  meta: optionalText,
  carried: flag,
  stop_gradient: flag,
});

export const finite = v.pipe(v.number(), v.finite());
const overlay = v.object({
  name: v.string(),
  unit: v.string(),
  total: v.nullish(finite),
  once: flag,
  scale: flag,
  averaged: flag,
  entries: v.array(v.tuple([integer, v.union([finite, v.string()]), v.nullish(v.array(count))])),
});

/** JSON has no NaN and no infinity, so these come as text. */
export const anyNumber = v.union([
  finite,
  v.pipe(
    v.picklist(['nan', 'inf', '-inf']),
    v.transform((text) => Number(text.replace('inf', 'Infinity'))),
  ),
]);

const place = v.nullish(v.object({ node: integer, indices: listOf(count) }));
const table = v.object({
  title: v.string(),
  columns: v.array(v.string()),
  count,
  rows: v.array(v.object({ cells: v.array(v.string()), place })),
});
const chart = v.object({
  title: v.string(),
  unit: v.string(),
  scale: flag,
  count,
  points: v.array(v.object({ at: count, value: anyNumber, label: optionalText, place })),
});
const answer = v.object({
  id: v.string(),
  headline: v.string(),
  tone: v.fallback(v.picklist(['good', 'bad', 'plain']), 'plain'),
  lines: listOf(v.string()),
  focus: place,
  overlays: listOf(v.string()),
  tables: listOf(table),
  charts: listOf(chart),
});

export const textRows = v.array(v.tuple([v.nullable(integer), v.string()]));

/** Some nodes with their edges and figures: a view's own, or those of a withheld group. */
export const contents = v.object({
  nodes: v.array(node),
  edges: v.array(edge),
  overlays: listOf(overlay),
});

const viewModel = v.object({
  version: v.literal(VERSION),
  id: v.string(),
  name: v.string(),
  summary: v.string(),
  ...contents.entries,
  overlay: v.nullish(v.string()),
  text: v.nullish(v.object({ count, rows: textRows })),
  breaks: v.array(graphBreak),
  hazards: listOf(plainFinding),
  retraces: listOf(plainFinding),
  answer: v.nullish(answer),
  error: v.nullable(
    v.object({ node: v.nullable(integer), text: v.string(), explanation: optionalText }),
  ),
  notes: v.array(v.string()),
});

export type ViewModel = v.InferOutput<typeof viewModel>;
export type Contents = v.InferOutput<typeof contents>;
export type ViewNode = v.InferOutput<typeof node>;
export type ViewOverlay = v.InferOutput<typeof overlay>;
export type VaryingName = v.InferOutput<typeof varyingName>;
export type TextRow = v.InferOutput<typeof textRows>[number];
export type GraphBreak = v.InferOutput<typeof graphBreak>;
export type Finding = v.InferOutput<typeof plainFinding>;
export type Answer = v.InferOutput<typeof answer>;
export type Table = v.InferOutput<typeof table>;
export type Chart = v.InferOutput<typeof chart>;
/** A statement in one iteration of each loop around it. */
export type Place = NonNullable<Answer['focus']>;
export type Span = v.InferOutput<typeof span>;
export type Value = ViewNode['results'][number];
export type Collective = v.InferOutput<typeof collective>;
export type Flag = (typeof FLAGS)[number];

/** A payload that cannot be drawn. The message is meant for the user. */
export class PayloadError extends Error {}

export function parseViewModel(payload: unknown): ViewModel {
  if (v.is(v.object({ version: integer }), payload) && payload.version > VERSION) {
    throw new PayloadError(
      `This graph was written by a newer graph-inspector (format ${payload.version}; this viewer ` +
        `reads format ${VERSION}). Upgrade graph-inspector where Jupyter runs, and reload the page.`,
    );
  }
  const result = v.safeParse(viewModel, payload, { abortEarly: true });
  if (!result.success) {
    throw damaged(`${v.getDotPath(result.issues[0]) ?? 'its data'} is missing or invalid`);
  }
  checkReferences(result.output, () => false);
  return result.output;
}

/** `isKnown` tells the ids that the viewer has already. */
export function checkReferences(
  { nodes, edges }: Contents,
  isKnown: (id: number) => boolean,
): void {
  const seen = new Set<number>();
  const has = (id: number) => seen.has(id) || isKnown(id);
  for (const { id, parent } of nodes) {
    if (has(id)) throw damaged(`node ${id} appears twice`);
    if (parent !== null && !has(parent)) throw damaged(`node ${id} has no parent before it`);
    seen.add(id);
  }
  for (const { from, to } of edges) {
    if (!has(from) || !has(to)) throw damaged(`edge ${from} → ${to} has a missing end`);
  }
}

function damaged(fault: string): PayloadError {
  return new PayloadError(`This graph is damaged: ${fault}. Run the cell again to redraw it.`);
}
