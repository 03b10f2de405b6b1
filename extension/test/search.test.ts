import { expect, test } from 'vitest';

import { Finder } from '../src/viewer/graph/finder';
import { matcherFor, searchable } from '../src/viewer/graph/search';
import { Kernel } from '../src/viewer/kernel';
import { node, treeOf } from './support';

// prettier-ignore
const nodes = [
  { name: 'scores', op: 'matmul', expr: 'q @ k.T', meta: 'f32[2,16,16]', file: 'In[3]', line: 12 },
  { name: 'Hidden', op: 'jax.nn.relu', expr: 'relu(scores)', meta: 'bf16[2,16]', file: 'a.py', line: 1 },
  { name: 'ids', op: 'reshape', expr: 'x[1:]', meta: 'f16[B*T], i32[]', file: 'In[4]', line: 12 },
];

test.each([
  ['scores', 'scores Hidden'],
  ['name:scores', 'scores'],
  ['HIDDEN', 'Hidden'],
  ['op:relu', 'Hidden'],
  ['q @ k', 'scores'],
  ['x[1:]', 'ids'],
  ['[2,16]', 'Hidden'],
  ['(2, 16)', 'Hidden'],
  ['2x16x16', 'scores'],
  ['shape:2,16', 'Hidden'],
  ['[2,16', 'scores Hidden'],
  ['16', 'scores Hidden'],
  ['B*T', 'ids'],
  ['f16', 'ids'],
  ['bfloat16', 'Hidden'],
  ['dtype:int32', 'ids'],
  ['float32[2, 16, 16]', 'scores'],
  ['line 12', 'scores ids'],
  [':1', 'Hidden'],
  ['In[4]:12', 'ids'],
  ['line 12 matmul', 'scores'],
  ['(.*', ''],
])('%s finds "%s"', (query, names) => {
  const found = nodes.filter((each) => matcherFor(query)?.(searchable(each)));
  expect(found.map(({ name }) => name).join(' ')).toBe(names);
});

test('a blank query is no search', () => {
  expect(matcherFor('  ')).toBeUndefined();
});

async function findWith(answer: unknown) {
  const withheld = { start: 1, stop: 4, size: 2 };
  const tree = treeOf([
    node(0, null),
    node(1, null, 'call', { label: 'f', withheld }),
    node(4, null),
  ]);
  const finder = new Finder(tree, new Kernel('id', () => Promise.resolve(answer)));
  await finder.prepare();
  const hits = finder.find(({ name }) => name.startsWith('v'));
  const listed = Array.from({ length: hits.count }, (_, index) => hits.at(index));
  return { finder, listed: listed.map((hit) => [hit?.item.id, hit?.where]) };
}

test("withheld statements are found in the kernel's index, in program order", async () => {
  const rows = ['v', 'w'].map((name) => ['api', name, '', '', '', 'In[1]', 1]);
  const { listed } = await findWith({ rows, row_of: [0, 1, 1, 0, 0] });
  // prettier-ignore
  expect(listed).toEqual([[0, ''], [3, 'f'], [4, '']]);
});

test('without a kernel, a search says what it left out', async () => {
  const { finder, listed } = await findWith(null);
  expect(listed).toHaveLength(2);
  expect(finder.shortcoming).toContain('were not searched');
});
