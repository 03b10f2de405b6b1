/** What JupyterLab reads of a view model. The viewer validates the rest. */
import * as v from 'valibot';

import { Inquiry } from '../../viewer/answers/inquiry';
import { TraceSource } from '../source/trace-source';

const natural = v.pipe(v.number(), v.safeInteger(), v.minValue(0));

const span = v.object({
  file: v.string(),
  line: natural,
  column: natural,
  end_line: natural,
  end_column: natural,
  text: v.string(),
});

const node = v.pipe(
  v.object({
    id: v.number(),
    parent: v.nullable(v.number()),
    kind: v.string(),
    meta: v.string(),
    span: v.fallback(v.optional(span), undefined),
    flags: v.nullish(v.array(v.string()), () => []),
  }),
  v.transform(({ id, parent, kind, meta, span, flags }) => ({
    id,
    parent,
    // A run of statements that is folded for its length is no expression.
    span: kind === 'chunk' ? undefined : span,
    meta,
    isLoop: kind === 'loop',
    isWrite: flags.includes('write'),
    isBackward: flags.includes('backward'),
  })),
);

const origin = v.tuple([natural, natural]);

const cell = v.object({
  id: v.nullable(v.string()),
  count: natural,
  lines: v.array(natural),
  origins: v.array(origin),
  withheld: v.fallback(v.array(node), () => []),
});

const identity = v.object({ id: v.string(), name: v.string() });

const view = v.object({
  summary: v.fallback(v.string(), ''),
  error: v.optional(v.unknown()),
  breaks: v.fallback(v.array(v.unknown()), () => []),
  nodes: v.fallback(v.array(node), () => []),
  cells: v.fallback(v.record(v.string(), cell), () => ({})),
});

export type SourceSpan = v.InferOutput<typeof span>;
export type SourceNode = v.InferOutput<typeof node>;
export type RecordedCell = v.InferOutput<typeof cell>;
export type Origin = v.InferOutput<typeof origin>;

export interface Trace {
  id: string;
  name: string;
  summary: string;
  hasFailed: boolean;
  breakCount: number;
  source: TraceSource;
  payload: unknown;
  /** Of the panels, so that an analysis goes on while they show another trace. */
  inquiry: Inquiry;
}

export function idOf(payload: unknown): string | undefined {
  return v.is(identity, payload) ? payload.id : undefined;
}

/** The nodes in an answer of the kernel, if it has any. */
export function nodesIn(answer: unknown): SourceNode[] {
  const result = v.safeParse(v.object({ nodes: v.array(node) }), answer);
  return result.success ? result.output.nodes : [];
}

/** A damaged payload still gives a trace, so that the viewer can say what is wrong with it. */
export function readTrace(payload: unknown): Trace {
  const { summary, error, breaks, nodes, cells } = v.parse(view, payload);
  return {
    ...v.parse(identity, payload),
    summary,
    hasFailed: Boolean(error),
    breakCount: breaks.length,
    source: new TraceSource(nodes, cells),
    payload,
    inquiry: new Inquiry(),
  };
}
