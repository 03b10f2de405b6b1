import { describe, expect, test } from 'vitest';

import { ancestors, descendants, isGroup } from '../src/viewer/graph/item';
import { MAX_NODES } from '../src/viewer/graph/tree';
import { firstScreen, itemOf, node, range, treeOf } from './support';

const statements = (start: number, count: number, parent: number | null, kind = 'api') =>
  range(start, count).map((id) => node(id, parent, kind));

describe('the first screen', () => {
  test('opens through lone wrappers, and stops where there is enough to see', () => {
    const wrappers = [node(0, null, 'input'), node(1, null, 'transform'), node(2, 1, 'call')];
    const tree = treeOf([...wrappers, ...statements(3, 5, 2), node(8, 2, 'loop'), node(9, 8)]);
    expect(firstScreen(tree).map(({ id }) => id)).toEqual(range(0, 9));
  });

  test('opens the biggest group when there are few statements', () => {
    const small = [node(1, null, 'call'), node(2, 1)];
    const tree = treeOf([...small, node(3, null, 'loop'), ...statements(4, 6, 3)]);
    expect([...tree.opening]).toEqual([itemOf(tree, 3)]);
  });

  test('leaves layers closed that hold only statements', () => {
    const layers = [node(1, null, 'layer'), node(2, 1), node(3, null, 'layer')];
    expect([...treeOf([...layers, ...statements(4, 6, 3)]).opening]).toEqual([]);
  });

  test.each([1, 29, 30, 31, 61, 700, 20_000])('is small for %i statements in a call', (count) => {
    const tree = treeOf([
      ...statements(-50, 40, null, 'input'),
      node(0, null, 'call'),
      ...statements(1, count, 0),
      ...statements(-100, 25, null, 'output'),
    ]);
    expect(firstScreen(tree).length).toBeLessThanOrEqual(MAX_NODES);
    expect(tree.opening).toContain(itemOf(tree, 0));
  });

  test('shows the failing statement among many, with its ancestors marked', () => {
    const level = (depth: number) => [
      ...statements(depth * 1000 + 1, 200, depth === 0 ? null : depth * 1000),
      node((depth + 1) * 1000, depth === 0 ? null : depth * 1000, 'call'),
    ];
    const nodes = [...range(0, 4).flatMap(level), ...statements(4001, 100, 4000)];
    const tree = treeOf(nodes, [], { error: { node: 4050, text: 'ValueError' } });
    const failing = itemOf(tree, 4050);
    expect(firstScreen(tree)).toContain(failing);
    expect(firstScreen(tree).length).toBeLessThanOrEqual(MAX_NODES);
    const marked = firstScreen(tree).filter((item) => item.marks.has('error'));
    expect(marked).toEqual([...ancestors(failing), failing]);
  });

  test('survives runaway recursion', () => {
    const calls = range(0, 20_000).map((id) => node(id, id === 0 ? null : id - 1, 'call'));
    const tree = treeOf(calls, [], { error: { node: 19_999, text: 'RecursionError' } });
    expect(firstScreen(tree).length).toBeLessThanOrEqual(MAX_NODES);
    expect(firstScreen(tree).at(-1)?.marks).toContain('error');
  });
});

describe('chunks', () => {
  test.each(['api', 'input'])('keep every %s once, in order, in small groups', (kind) => {
    const tree = treeOf(statements(0, 5000, null, kind));
    const items = [...descendants(tree.root, () => true)];
    expect(items.filter((item) => !isGroup(item)).map(({ id }) => id)).toEqual(range(0, 5000));
    expect(Math.max(...items.map((item) => item.children.length))).toBeLessThanOrEqual(MAX_NODES);
    expect(new Set(items.map(({ id }) => id)).size).toBe(items.length);
  });

  test('end after a named statement, and are called by their lines', () => {
    const nodes = range(0, 36).map((id) => {
      const line = Math.floor(id / 4) + 1;
      const span = { file: 'In[1]', line, column: 0, end_line: line, end_column: 0, text: '' };
      return node(id, null, 'api', { label: id % 4 === 3 ? `a${line}` : '', span });
    });
    const chunks = treeOf(nodes).root.children;
    expect(chunks.map(({ label }) => label)).toEqual(['lines 1–4', 'lines 5–9']);
    expect(chunks[0]).toMatchObject({ expr: 'a1, a2, a3, a4', size: 16 });
  });
});
