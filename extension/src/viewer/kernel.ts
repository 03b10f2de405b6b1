/** Questions about what an output does not hold. docs/view-format.md describes them. */
import * as v from 'valibot';

export interface Question {
  trace: string;
  node: number;
  ask: 'primitives' | 'hlo' | 'contents' | 'index' | 'text';
  [detail: string]: string | number | boolean | null | string[] | number[];
}

/** Resolves to the kernel's answer, or to null if there is no kernel. */
export type AskKernel = (question: Question) => Promise<unknown>;

/** Why there is no answer. The message is meant for the user. */
export class Unanswered extends Error {}

const SUBJECTS: Record<Question['ask'], string> = {
  primitives: 'Primitives come',
  hlo: 'HLO comes',
  contents: 'This part of the graph did not fit in the output. It comes',
  index: 'Statements that did not fit in the output were not searched. They come',
  text: 'The rest of the text did not fit in the output. It comes',
};

export class Kernel {
  private last: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly trace: string,
    private readonly send: AskKernel | undefined,
  ) {}

  /** Questions go one at a time, and one that is no longer `wanted` by its turn is dropped. */
  ask<Schema extends v.GenericSchema>(
    ask: Question['ask'],
    node: number,
    schema: Schema,
    details: Record<string, Question[string]> = {},
    wanted: () => boolean = () => true,
  ): Promise<v.InferOutput<Schema>> {
    const question = { ...details, trace: this.trace, node, ask };
    const answer = this.last.then(() => (wanted() ? this.send?.(question) : null) ?? null);
    const settled = answer.catch(() => null);
    this.last = settled;
    return settled.then((data) => readAnswer(ask, schema, data));
  }
}

export function readAnswer<Schema extends v.GenericSchema>(
  ask: Question['ask'],
  schema: Schema,
  answer: unknown,
): v.InferOutput<Schema> {
  const result = v.safeParse(schema, answer, { abortEarly: true });
  if (result.success) return result.output;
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
