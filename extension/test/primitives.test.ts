import { expect, test } from 'vitest';

import { linesFor } from '../src/viewer/panels/primitives';

const exp = { name: 'exp', results: 'y', operands: 'x', meta: 'f32[3]' };

test('a primitive reads as an assignment', () => {
  expect(linesFor({ count: 1, primitives: [exp] })).toEqual({
    rows: [{ code: 'y = exp(x)', meta: 'f32[3]' }],
    notice: '',
  });
});

test.each([
  [null, 'none is running'],
  [{}, 'no longer has this trace'],
  [{ count: 1, primitives: [{ name: 7 }] }, 'no longer has this trace'],
  [{ count: 0, primitives: [] }, 'computes nothing'],
  [{ count: 5, primitives: [exp] }, 'and 4 more'],
])('the answer %j gives a notice', (answer, notice) => {
  expect(linesFor(answer).notice).toContain(notice);
});
