import * as v from 'valibot';
import { expect, test } from 'vitest';

import { Kernel, type Question, readAnswer } from '../src/viewer/kernel';
import { linesFor } from '../src/viewer/panels/live';

const exp = { name: 'exp', results: 'y', operands: 'x', meta: 'f32[3]' };
const counted = v.object({ count: v.number() });

test('a primitive reads as an assignment', () => {
  expect(linesFor({ count: 1, primitives: [exp] })).toEqual({
    rows: [{ code: 'y = exp(x)', meta: 'f32[3]' }],
    notice: '',
  });
  expect(linesFor({ count: 0, primitives: [] }).notice).toContain('computes nothing');
  expect(linesFor({ count: 5, primitives: [exp] }).notice).toBe('and 4 more');
});

test.each([
  [null, 'none is running'],
  [{}, 'no longer has this trace'],
  [{ count: 'many' }, 'no longer has this trace'],
  [{ fault: 'KeyError(3)' }, 'could not answer: KeyError(3)'],
])('the answer %j gives a reason', (answer, reason) => {
  expect(() => readAnswer('primitives', counted, answer)).toThrow(reason);
});

test('questions go in turn, past one that failed, and without those no longer wanted', async () => {
  const sent: number[] = [];
  const kernel = new Kernel('id', ({ node }: Question) => {
    sent.push(node);
    return node === 1 ? Promise.reject(new Error('closed')) : Promise.resolve({ count: node });
  });
  const answers = await Promise.allSettled(
    [1, 2, 3].map((node) => kernel.ask('primitives', node, counted, {}, () => node !== 2)),
  );
  expect(sent).toEqual([1, 3]);
  expect(answers.map(({ status }) => status)).toEqual(['rejected', 'rejected', 'fulfilled']);
});
