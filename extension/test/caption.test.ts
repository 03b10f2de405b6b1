import { expect, test } from 'vitest';

import { title } from '../src/viewer/graph/words';
import { captionOf } from '../src/viewer/layout/caption';
import { itemOf, measure, node, treeOf } from './support';

const item = (kind: string, fields: Record<string, unknown>) =>
  itemOf(treeOf([node(1, null, kind, fields)]), 1);

test.each([
  ['method', { label: 'h', expr: 'x @ w' }, 'h = x @ w'],
  ['method', { label: '', expr: 'x @ w' }, 'x @ w'],
  ['method', { label: 'x', expr: 'x += v' }, 'x += v'],
  ['method', { label: 'x', expr: 'x[i] = v' }, 'x[i] = v'],
  ['method', { label: 'x', expr: 'x == v' }, 'x = x == v'],
  ['method', { label: 'x', expr: 'x <= v' }, 'x = x <= v'],
  ['api', { label: '', op: 'jax.nn.relu' }, 'jax.nn.relu'],
  ['input', { label: 'x', expr: 'x' }, 'x'],
  ['loop', { label: 'block', expr: 'for p in blocks:', count: 12 }, 'block ×12'],
])('a %s with %o reads %s', (kind, fields, expected) => {
  expect(title(item(kind, fields))).toBe(expected);
});

test('parameters and flags sit inside the node', () => {
  const params = [{ name: "params[0]['w']", meta: 'f32[4,4]' }];
  const { runs } = captionOf(item('api', { params, flags: ['write'] }), false, 330, measure);
  expect(runs.map(({ text }) => text)).toEqual(['v1', 'f32[4]', 'write', 'w f32[4,4]']);
});

test('long text is cut to the width, and then the operation is named', () => {
  const long = item('method', { expr: '😀\n'.repeat(49), op: 'add' });
  const { runs, width } = captionOf(long, false, 200, measure);
  expect(width).toBeLessThanOrEqual(200);
  expect(runs[1]?.text).toMatch(/^ = [😀 ]+…$/u);
  expect(runs.at(-1)?.text).toBe('add');
});

test('a loop keeps its count when its label is cut', () => {
  const loop = item('loop', { label: 'for step in range(number_of_steps)', count: 50 });
  expect(captionOf(loop, true, 180, measure).runs[0]?.text).toMatch(/^for .*….* ×50$/);
});

test.each([
  ['', '(softmax(scores) @ v).transpose(0, 2, 1)', 'transpose', '(softmax… .transpose(0, 2, 1)'],
  [
    '',
    'queries @ keys.swapaxes(1, 2) / (D // H) ** 0.5',
    'truediv',
    'queries @ … / (D // H) ** 0.5',
  ],
  ['x', 'parameters["embedding"][tokens[:, 1]]', 'getitem', ' = parameters…[tokens[:, 1]]'],
  ['x', 'a.reshape(batch, length, heads, width)', 'reshape', ' = a.reshape(batch, length,…'],
  ['x', 'hidden.reshape(batch, length, heads)', 'reshape', ' = … .reshape(batch, length…'],
])('a long expression keeps its own operation: %s %s', (label, expr, op, expected) => {
  const { runs } = captionOf(item('method', { label, expr, op }), false, 240, measure);
  expect(runs.find(({ style }) => style === 'code')?.text).toBe(expected);
});

test('an open call shows its retrace, and the open groups around it do not', () => {
  const tree = treeOf([
    node(1, null, 'call'),
    node(2, 1, 'transform', { flags: ['retraced'] }),
    node(3, 2),
  ]);
  const badges = (id: number) =>
    captionOf(itemOf(tree, id), true, 330, measure).runs.flatMap(({ badge }) => badge ?? []);
  expect([badges(1), badges(2)]).toEqual([[], ['retraced']]);
});
