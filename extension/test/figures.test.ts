import { expect, test } from 'vitest';

import { heatOf } from '../src/viewer/canvas/heat';
import { amount, share } from '../src/viewer/graph/amounts';
import type { Figures } from '../src/viewer/graph/figures';
import { rankedRows } from '../src/viewer/graph/ranking';
import { explorationOf, itemOf, node, sceneOf } from './support';

// Two rounds (1) of three (2) around two statements (3, 4), and then 5.
const nodes = [
  node(1, null, 'loop', { first: 0, count: 2 }),
  node(2, 1, 'loop', { first: 4, count: 3 }),
  ...[node(3, 2), node(4, 2), node(5, null)],
];

const NONE: Figures = new Map();

function coloured(entries: unknown[], more = {}) {
  const overlays = [{ name: 'time', unit: 's', entries, ...more }];
  const exploration = explorationOf(nodes, { overlays, overlay: 'time' });
  const item = (id: number) => itemOf(exploration.tree, id);
  const values = () => [1, 2, 3, 4, 5].map((id) => exploration.figures?.get(item(id))?.value);
  return { exploration, item, values };
}

// prettier-ignore
const mixed = [[3, 1], [4, 10, [0, 5]], [4, 100, [1, 5]], [4, 1000, [1, 6]], [5, 7]];

test('values add up over iterations and groups', () => {
  const { exploration, values } = coloured(mixed);
  expect(values()).toEqual([1116, 1116, 6, 1110, 7]);
  expect(exploration.total).toBe(1123);
});

test('a stepper narrows what is inside its loop', () => {
  const { exploration, item, values } = coloured(mixed);
  exploration.step(item(2), 1);
  expect(values()).toEqual([1116, 1116, 2, 110, 7]);
  exploration.step(item(1), 1);
  expect(values()).toEqual([1116, 1103, 1, 100, 7]);
});

test("a group's own value stands for its contents, and a shared one counts once", () => {
  // prettier-ignore
  const entries = [[2, 50], [3, 1]];
  expect(coloured(entries).values()).toEqual([100, 100, 6, undefined, undefined]);
  expect(coloured(entries, { once: true }).values()).toEqual([50, 50, 1, undefined, undefined]);
});

test('a mark shows on the groups around it, heads the table, and leads to its iteration', () => {
  const { exploration, item } = coloured([...mixed, [3, 'NaN', [1, 6]]]);
  expect(exploration.extrasOf(item(1)).marks).toEqual(['NaN']);
  const figures = exploration.figures ?? NONE;
  const rows = rankedRows(figures, false, { column: 'value', descending: true });
  expect(rows.map((row) => row.item.id)).toEqual([3, 4, 5]);
  exploration.stepTo(item(3), rows[0]?.markedAt ?? []);
  expect([1, 2].map((id) => exploration.extrasOf(item(id)).iteration)).toEqual([1, 6]);
  exploration.step(item(2), 0);
  expect(exploration.extrasOf(item(3)).marks).toEqual([]);
});

test('the table lists groups apart from statements', () => {
  const figures = coloured(mixed).exploration.figures ?? NONE;
  const rows = rankedRows(figures, true, { column: 'node', descending: true });
  expect(rows.map((row) => row.item.id)).toEqual([2, 1]);
});

test('the scale spans the closed nodes, on both sides of zero', async () => {
  // prettier-ignore
  const { exploration, item } = coloured([[3, 1], [4, 2], [5, -24]]);
  const scene = await sceneOf(exploration.tree, { open: new Set([item(1), item(2)]) });
  const { low, high, levels } = heatOf(scene, exploration.figures ?? NONE);
  expect([low, high]).toEqual([-24, 12]);
  expect([1, 3, 4, 5].map((id) => levels.get(item(id)))).toEqual([undefined, 0.25, 0.5, -1]);
});

test.each([
  [999, 'bytes', '999 bytes'],
  [999_990, 'bytes', '1 MB'],
  [0.0123, 's', '12.3 ms'],
  [4000, 's', '4000 s'],
  [6.74e9, 'params', '6.7B params'],
  [-0.00123, '', '-0.0012'],
  [5, 'constructor', '5 constructor'],
])('%d %s reads as %s', (value, unit, text) => {
  expect(amount(value, unit)).toBe(text);
});

test('a share is given only where it means something', () => {
  const shares = [share(1, 4), share(1, 1000), share(-1, 4), share(5, 4), share(1, undefined)];
  expect(shares).toEqual(['25%', '<1%', '', '', '']);
});
