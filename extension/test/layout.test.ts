import { expect, test } from 'vitest';

import { contains, descendants, isGroup } from '../src/viewer/graph/item';
import { overlaps } from '../src/viewer/layout/geometry';
import { boxAt } from '../src/viewer/layout/scene';
import { chainOf, itemOf, node, type Pair, range, sceneOf, treeOf } from './support';

/** Nested groups with edges of every sort, backward ones included. */
function randomTree(seed: number) {
  const random = (below: number) => (seed = (seed * 48271) % 2147483647) % below;
  const stack: number[] = [];
  const nodes = range(0, 70).map((id) => {
    if (random(5) === 0) stack.pop();
    const parent = stack.at(-1) ?? null;
    const opens = random(6) === 0;
    if (opens) stack.push(id);
    return node(id, parent, opens ? 'loop' : 'api', { expr: 'x'.repeat(random(60)) });
  });
  const pairs = range(0, 120).map((): Pair => {
    const [from, to] = [random(70), random(70)];
    return from > to && random(2) ? [from, to, true] : [from, to];
  });
  return treeOf(nodes, pairs);
}

test.each(range(1, 20))('boxes nest without overlap, and links meet them (%i)', async (seed) => {
  const tree = randomTree(seed);
  const open = new Set([...descendants(tree.root, () => true)].filter(isGroup));
  const scene = await sceneOf(tree, { open, width: seed % 2 ? 900 : 250 });
  const boxes = [...scene.boxes.values()];
  const misplaced = boxes.flatMap((a, index) =>
    boxes.slice(index + 1).filter((b) => {
      const inside = b.x > a.x && b.x + b.width < a.x + a.width && b.y + b.height < a.y + a.height;
      return contains(a.item, b.item) ? !inside : overlaps(a, b);
    }),
  );
  expect(misplaced).toEqual([]);
  for (const { link, points } of scene.routes) {
    const [from, to] = [link.from.item, link.to.item].map((item) => item && scene.boxes.get(item));
    expect(points.flatMap(({ x, y }) => [x, y]).every(Number.isFinite)).toBe(true);
    if (from) expect(points[0]?.y).toBe(from.y + from.height);
    if (to) expect(points.at(-1)?.y).toBe(to.y);
  }
});

test('a chain is a straight column, in which a point finds its box', async () => {
  const ids = range(0, 5);
  const nodes = ids.map((id) => node(id, null, 'api', { expr: 'xx'.repeat(id) }));
  const tree = treeOf(nodes, chainOf(ids));
  const scene = await sceneOf(tree);
  for (const box of scene.boxes.values()) {
    expect(Math.abs(box.x + box.width / 2 - scene.width / 2)).toBeLessThanOrEqual(1);
    expect(boxAt(scene, { x: box.x + 5, y: box.y + 5 })).toBe(box);
  }
  expect(boxAt(scene, { x: 0, y: 0 })).toBeUndefined();
});

test.each([250, 900])('independent statements wrap to a width of %i', async (width) => {
  const nodes = range(0, 25).map((id) => node(id, null, 'api', { expr: 'np.zeros(100)' }));
  expect((await sceneOf(treeOf(nodes), { width })).width).toBeLessThanOrEqual(width);
});

test('a long link, and most of a widely shared value, stay out of the layout', async () => {
  const ids = range(0, 30);
  const stylesWith = async (extra: Pair[]) => {
    const nodes = ids.map((id) => node(id, null));
    const { routes } = await sceneOf(treeOf(nodes, [...chainOf(ids), ...extra]));
    return routes.filter(({ style }) => style === 'remote').map(({ link }) => link.to.item?.id);
  };
  expect(await stylesWith([[0, 29]])).toEqual([29]);
  expect(await stylesWith(range(2, 28).map((id) => [0, id]))).toEqual(range(11, 19));
});

test("the user's text never reaches Graphviz", async () => {
  const label = 'SECRET"];}<b>';
  const tree = treeOf([node(1, null, 'call', { label }), node(2, 1, 'api', { expr: label })]);
  const dots: string[] = [];
  await sceneOf(tree, { open: new Set([itemOf(tree, 1)]), dots });
  expect(dots).toHaveLength(2);
  expect(dots.join()).not.toContain('SECRET');
});

test('a narrow column is in program order, with each input before its first use', async () => {
  const wide = { expr: 'x'.repeat(30) };
  const nodes = range(0, 5).map((id) => node(id, null, id < 2 ? 'input' : 'api', wide));
  // prettier-ignore
  const tree = treeOf(nodes, [[0, 2], [2, 3], [1, 4]]);
  const { boxes } = await sceneOf(tree, { width: 250 });
  const column = [...boxes.values()].sort((a, b) => a.y - b.y).map(({ item }) => item.id);
  expect(column).toEqual([0, 2, 3, 1, 4]);
});

test('nested groups, with links beside them, fit a narrow column', async () => {
  const wide = { expr: 'x'.repeat(80) };
  const groups = range(1, 4).map((id) => node(id, id > 1 ? id - 1 : null, 'call', { label: 'f' }));
  const nodes = [
    node(0, null, 'api', wide),
    ...groups,
    ...range(5, 3).map((id) => node(id, 4, 'api', wide)),
  ];
  // prettier-ignore
  const tree = treeOf([...nodes, node(8, null, 'api', wide)], [[0, 5], [5, 6], [6, 7], [0, 7], [7, 8], [0, 8]]);
  const open = new Set(range(1, 4).map((id) => itemOf(tree, id)));
  expect((await sceneOf(tree, { open, width: 250 })).width).toBeLessThanOrEqual(250);
});
