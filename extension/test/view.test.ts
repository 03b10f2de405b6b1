import { expect, test } from 'vitest';

import { minimapSize } from '../src/viewer/canvas/minimap';
import * as views from '../src/viewer/canvas/view';

const size = { width: 800, height: 500 };
const at = (x: number, y: number) => ({ x, y, width: 100, height: 40 });

test('fitting centres a scene and never enlarges it', () => {
  expect(views.fitView({ width: 200, height: 100 }, size)).toEqual({ k: 1, x: 300, y: 200 });
  expect(views.fitView({ width: 400, height: 2000 }, size)).toEqual({ k: 0.25, x: 350, y: 0 });
});

test('a tall scene starts readable, as near its focus as its edges allow', () => {
  const tall = { width: 400, height: 5000 };
  expect(views.readableView(tall, size, at(0, 0))).toEqual({ k: 1, x: 200, y: 0 });
  expect(views.readableView(tall, size, at(0, 2000)).y).toBe(250 - 2020);
  expect(views.readableView(tall, size, at(0, 4950)).y).toBe(500 - 5000);
});

test('a wide scene is not shrunk to a strip', () => {
  const view = views.readableView({ width: 9000, height: 200 }, size, at(0, 0));
  expect(view.k).toBe(views.READABLE_SCALE);
});

test('showing a box moves only along the axis on which it is out of sight', () => {
  const view = { k: 1, x: 0, y: 0 };
  expect(views.viewShowing(view, size, at(100, 100))).toEqual(view);
  expect(views.viewShowing(view, size, at(100, 1000))).toEqual({ ...view, y: -552 });
});

test('an anchor keeps its place on the screen', () => {
  const view = views.anchoredView({ k: 2, x: 10, y: 10 }, { x: 50, y: 50 }, { x: 80, y: 40 });
  expect([80 * view.k + view.x, 40 * view.k + view.y]).toEqual([110, 110]);
});

test('scrolling stops at the edges, and leaves alone a scene that is all in view', () => {
  const [view, down] = [
    { k: 1, x: 200, y: 0 },
    { x: 0, y: 900 },
  ];
  expect(views.scrolledView(view, size, { width: 400, height: 800 }, down).y).toBe(-300);
  expect(views.scrolledView(view, size, { width: 400, height: 300 }, down)).toEqual(view);
});

test('a target goes to the middle, at a scale that can be read', () => {
  const [size, scene] = [
    { width: 400, height: 300 },
    { width: 200, height: 5000 },
  ];
  const target = { x: 50, y: 2000, width: 100, height: 40 };
  expect(views.centredView({ x: 0, y: 0, k: 0.1 }, size, scene, target)).toEqual({
    k: 1,
    x: 100,
    y: -1870,
  });
});

test('the minimap of a very long graph is no hairline', () => {
  const size = minimapSize({ width: 500, height: 1e6 }, { width: 900, height: 600 });
  expect(size).toEqual({ width: 40, height: 150 });
});
