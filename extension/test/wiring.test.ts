import { expect, test } from 'vitest';

import { highlight } from '../src/viewer/canvas/highlight';
import { liftEdges, linksByGroup } from '../src/viewer/graph/wiring';
import { itemOf, node, type Pair, sceneOf, treeOf } from './support';

// 0 feeds a loop (1) around a call (2) of two statements (3, 4), which feeds 5.
const nodes = [
  ...[node(0, null), node(1, null, 'loop'), node(2, 1, 'call')],
  ...[node(3, 2), node(4, 2), node(5, null)],
];
// prettier-ignore
const pairs: Pair[] = [[0, 3], [0, 4], [3, 4], [4, 5], [4, 3, true]];
const tree = treeOf(nodes, pairs);
const allOpen = new Set([itemOf(tree, 1), itemOf(tree, 2)]);

async function linksIn(groupId: number, within = tree): Promise<string[]> {
  const open = new Set([itemOf(within, 1), itemOf(within, 2)]);
  const links = (await linksByGroup(within, open)).get(itemOf(within, groupId)) ?? [];
  return links.map(({ from, to, carried }) =>
    [from.item?.id ?? 'entry', carried ? 'back to' : 'to', to.item?.id ?? 'exit'].join(' '),
  );
}

test('edges lift to closed groups, without repeats or self-edges', () => {
  const wires = liftEdges(tree, new Set());
  expect(wires.map(({ from, to }) => `${from.id} to ${to.id}`)).toEqual(['0 to 1', '1 to 5']);
});

test('a value crosses a border once, and a carried one goes round its loop', async () => {
  expect(await linksIn(1)).toEqual(['entry to 2', '2 to exit', '2 back to 2']);
});

test("an edge between a group and its own child ends on the group's border", async () => {
  // prettier-ignore
  expect(await linksIn(2, treeOf(nodes, [[2, 3], [4, 2]]))).toEqual(['entry to 3', '4 to exit']);
});

test('a selection lights up its feeds and consumers only', async () => {
  const roles = highlight(await sceneOf(tree, { open: allOpen }), itemOf(tree, 3));
  const byId = [0, 3, 4, 5].map((id) => roles.get(itemOf(tree, id)));
  expect(byId).toEqual(['linked', 'selected', 'linked', undefined]);
});
