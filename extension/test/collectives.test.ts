import { expect, test } from 'vitest';

import { Finder } from '../src/viewer/graph/finder';
import { matcherFor } from '../src/viewer/graph/search';
import { Kernel } from '../src/viewer/kernel';
import { captionOf } from '../src/viewer/layout/caption';
import { itemOf, measure, node, range, treeOf } from './support';

const collectives = [{ kind: 'all-reduce', count: 3, bytes: 1200 }];

test('a node has a badge for each kind of collective', () => {
  const both = [...collectives, { kind: 'all-gather', count: 1, bytes: 64 }];
  const item = itemOf(treeOf([node(1, null, 'api', { collectives: both })]), 1);
  const badges = captionOf(item, false, 330, measure).runs.filter((run) => run.badge);
  expect(badges.map(({ text }) => text)).toEqual([
    'all-reduce ×3 · 1.2 kB',
    'all-gather · 64 bytes',
  ]);
});

test('a chunk has the sum of what it folds', () => {
  const { root } = treeOf(range(0, 40).map((id) => node(id, null, 'api', { collectives })));
  expect(root.children[0]?.collectives).toEqual([{ kind: 'all-reduce', count: 60, bytes: 24_000 }]);
});

test.each([
  ['all-reduce', 1],
  ['@data', 1],
  ['f32[32,20]', 2],
  ['32x20', 2],
])('searching for %s finds %i', (query, count) => {
  const tree = treeOf([
    node(0, null, 'call', { collectives }),
    node(1, 0, 'api', { meta: 'f32[32@data,20]' }),
    node(2, 0, 'api', { meta: 'f32[32,20]', collectives }),
  ]);
  const matches = matcherFor(query) ?? (() => false);
  expect(new Finder(tree, new Kernel('id', undefined)).find(matches).count).toBe(count);
});
