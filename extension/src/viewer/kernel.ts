/** Questions about what an output does not hold. docs/view-format.md describes them. */
import * as v from 'valibot';

import { finite } from './model';

export interface Question {
  trace: string;
  node: number;
  ask: 'primitives' | 'hlo' | 'contents' | 'index' | 'text' | 'analysis' | 'values' | 'stop';
  [detail: string]: string | number | boolean | null | string[] | number[];
}

/** Resolves to the kernel's answer, or to null if there is no kernel. A job's progress is `heard`. */
export type AskKernel = (question: Question, heard?: (news: unknown) => void) => Promise<unknown>;

/** Why there is no answer. The message is meant for the user. */
export class Unanswered extends Error {}

type Ask = Exclude<Question['ask'], 'stop'>;
type Details = Record<string, Question[string]>;

const progress = v.object({ title: v.string(), share: v.nullable(finite) });

/** Without a share, the work has begun and its size is not known. */
export type Progress = v.InferOutput<typeof progress>;

const SUBJECTS: Record<Ask, string> = {
  analysis: 'This answer comes',
  values: 'Values come',
  primitives: 'Primitives come',
  hlo: 'HLO comes',
  contents: 'This part of the graph did not fit in the output. It comes',
  index: 'Statements that did not fit in the output were not searched. They come',
  text: 'The rest of the text did not fit in the output. It comes',
};

const NOT_IN_THE_FILE: Partial<Record<Ask, string>> = {
  contents: 'This part of the graph did not fit in the file.',
  index: 'Statements that did not fit in the file were not searched.',
  text: 'The rest of the text did not fit in the file. An export to .txt has all of it.',
};

export class Kernel {
  private last: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly trace: string,
    private readonly send: AskKernel | undefined,
    /** The viewer is in a file of its own, where no kernel will ever answer. */
    readonly isAbsent = false,
  ) {}

  /** Questions go one at a time, and one that is no longer `wanted` by its turn is dropped. */
  ask<Schema extends v.GenericSchema>(
    ask: Ask,
    node: number,
    schema: Schema,
    details: Details = {},
    wanted: () => boolean = () => true,
  ): Promise<v.InferOutput<Schema>> {
    if (this.isAbsent) return Promise.reject(new Unanswered(NOT_IN_THE_FILE[ask]));
    const question = { ...details, trace: this.trace, node, ask };
    const answer = this.last.then(() => (wanted() ? this.send?.(question) : null) ?? null);
    const settled = answer.catch(() => null);
    this.last = settled;
    return settled.then((data) => readAnswer(ask, schema, data));
  }

  /** A job runs the trace again. It waits for running cells, so no other question waits for it. */
  async run<Schema extends v.GenericSchema>(
    ask: Ask,
    node: number,
    schema: Schema,
    details: Details,
    onProgress: (now: Progress) => void,
    signal: AbortSignal,
  ): Promise<v.InferOutput<Schema>> {
    const job = crypto.getRandomValues(new Uint32Array(2)).join('-');
    const about = { trace: this.trace, node, job };
    const stop = () => void this.send?.({ ...about, ask: 'stop' }).catch(() => null);
    const hear = (news: unknown) => {
      if (!signal.aborted && v.is(v.object({ progress }), news)) onProgress(news.progress);
    };
    signal.addEventListener('abort', stop);
    const answer = await this.send?.({ ...details, ...about, ask }, hear).catch(() => null);
    signal.removeEventListener('abort', stop);
    return readAnswer(ask, schema, answer ?? null);
  }
}

export function readAnswer<Schema extends v.GenericSchema>(
  ask: Ask,
  schema: Schema,
  answer: unknown,
): v.InferOutput<Schema> {
  const result = v.safeParse(schema, answer, { abortEarly: true });
  if (result.success) return result.output;
  if (v.is(v.object({ refusal: v.string() }), answer)) throw new Unanswered(answer.refusal);
  if (v.is(v.object({ stopped: v.literal(true) }), answer)) {
    throw new Unanswered('The kernel was interrupted before it had the answer.');
  }
  if (v.is(v.object({ fault: v.string() }), answer)) {
    throw new Unanswered(`The kernel could not answer: ${answer.fault}`);
  }
  const reason =
    answer === null
      ? 'and none is running.'
      : 'which no longer has this trace. Run the cell again.';
  throw new Unanswered(`${SUBJECTS[ask]} from the kernel, ${reason}`);
}

export function reasonOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
