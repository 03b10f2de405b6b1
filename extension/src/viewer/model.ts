/** The view model that the kernel sends, and its validation. docs/viewer.md describes the format. */
import * as v from 'valibot';

export const VERSION = 1;

export const LEAF_KINDS = ['input', 'output', 'api', 'method', 'host', 'omitted'] as const;
export const GROUP_KINDS = ['call', 'layer', 'transform', 'loop'] as const;
export const FLAGS = ['error', 'hazard', 'break', 'write', 'guard', 'backward'] as const;

const integer = v.pipe(v.number(), v.safeInteger());
const flag = v.nullish(v.boolean(), false);
const optionalText = v.nullish(v.string(), '');
const value = v.object({ name: v.string(), meta: v.string(), stop_gradient: flag });
const values = v.nullish(v.array(value), () => []);
const totals = v.object({ params: optionalText, exact: optionalText, computed: optionalText });
const span = v.object({
  file: v.string(),
  line: integer,
  column: integer,
  end_line: integer,
  end_column: integer,
  text: v.string(),
});

const node = v.object({
  id: integer,
  parent: v.nullable(integer),
  kind: v.picklist([...LEAF_KINDS, ...GROUP_KINDS]),
  label: v.string(),
  op: v.string(),
  expr: v.string(),
  meta: v.string(),
  path: v.nullish(v.string()),
  span: v.nullish(span),
  count: v.nullish(integer),
  operands: values,
  results: values,
  params: values,
  param_arrays: v.nullish(integer),
  totals: v.nullish(totals),
  stop_gradient: flag,
  forward: v.nullish(integer),
  contexts: v.nullish(v.array(v.string()), () => []),
  flags: v.nullish(v.array(v.picklist(FLAGS)), () => []),
});

const graphBreak = v.object({
  node: v.nullable(integer),
  reason: v.string(),
  hint: v.string(),
  span: v.nullish(span),
  count: integer,
});

const hazard = v.object({
  nodes: v.array(integer),
  reason: v.string(),
  span: v.nullish(span),
  count: integer,
});

const edge = v.object({
  from: integer,
  to: integer,
  meta: optionalText,
  carried: flag,
  stop_gradient: flag,
});

const viewModel = v.object({
  version: v.literal(VERSION),
  id: v.string(),
  name: v.string(),
  summary: v.string(),
  nodes: v.array(node),
  edges: v.array(edge),
  breaks: v.array(graphBreak),
  hazards: v.nullish(v.array(hazard), () => []),
  error: v.nullable(
    v.object({ node: v.nullable(integer), text: v.string(), explanation: optionalText }),
  ),
  notes: v.array(v.string()),
});

export type ViewModel = v.InferOutput<typeof viewModel>;
export type ViewNode = v.InferOutput<typeof node>;
export type GraphBreak = v.InferOutput<typeof graphBreak>;
export type Hazard = v.InferOutput<typeof hazard>;
export type Span = v.InferOutput<typeof span>;
export type Value = ViewNode['results'][number];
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
  checkReferences(result.output);
  return result.output;
}

function checkReferences({ nodes, edges }: ViewModel): void {
  const seen = new Set<number>();
  for (const { id, parent } of nodes) {
    if (seen.has(id)) throw damaged(`node ${id} appears twice`);
    if (parent !== null && !seen.has(parent)) throw damaged(`node ${id} has no parent before it`);
    seen.add(id);
  }
  for (const { from, to } of edges) {
    if (!seen.has(from) || !seen.has(to)) throw damaged(`edge ${from} → ${to} has a missing end`);
  }
}

function damaged(fault: string): PayloadError {
  return new PayloadError(`This graph is damaged: ${fault}. Run the cell again to redraw it.`);
}
