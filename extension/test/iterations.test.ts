import { expect, test } from 'vitest';

import { iterationNumber, nameIn, stepFrom } from '../src/viewer/graph/iterations';
import { explorationOf, itemOf, node } from './support';

const value = (name: string) => [{ name, meta: 'f32[4]' }];
const counted = (owner: number, before: string, after: string) => ({
  ...{ node: owner, before, after, start: 0, step: 1 },
});

test('nested loops rename together, and only the statements whose operands vary', () => {
  const outer = [counted(3, 'w[', '][0]'), counted(2, 'w[', '][1]')];
  const exploration = explorationOf([
    node(0, null, 'call', { label: 'a/b', path: 'a/b' }),
    node(1, 0, 'loop', { first: 0, count: 3, varying: outer }),
    node(2, 1, 'loop', { first: 0, count: 2, varying: [counted(3, 'w[0][', ']')] }),
    node(3, 2, 'api', { params: value('w[0][0]'), path: 'a/b/loop[0][0]' }),
    node(4, 1, 'api', { params: value('w[0][0]'), path: 'a/b/loop[0]' }),
  ]);
  const item = (id: number) => itemOf(exploration.tree, id);
  const told = () => [3, 4].flatMap((id) => [item(id).params[0]?.name, item(id).path]);
  exploration.step(item(2), 1);
  exploration.step(item(1), 2);
  expect(told()).toEqual(['w[2][1]', 'a/b/loop[2][1]', 'w[0][0]', 'a/b/loop[2]']);
  exploration.reset();
  expect(told()).toEqual(['w[0][0]', 'a/b/loop[0][0]', 'w[0][0]', 'a/b/loop[0]']);
});

test('a layer that is named by its iteration takes no subscript', () => {
  const exploration = explorationOf([
    node(1, null, 'loop', { first: 0, count: 12, varying: [counted(2, 'Block_', '')] }),
    node(2, 1, 'layer', { label: 'Block_0', path: 'Block_0' }),
    node(3, 2, 'call', { label: 'mlp', path: 'Block_0/mlp' }),
    node(4, 3, 'api', { path: 'Block_0/mlp' }),
  ]);
  exploration.step(itemOf(exploration.tree, 1), 7);
  expect(itemOf(exploration.tree, 2).label).toBe('Block_7');
  expect(itemOf(exploration.tree, 4).path).toBe('Block_7/mlp');
});

test('a backward loop counts down, and the stepper goes round through all', () => {
  const fields = { first: 0, count: 3, counts_down_from: 2 };
  const loop = itemOf(explorationOf([node(1, null, 'loop', fields)]).tree, 1);
  expect([0, 2].map((offset) => iterationNumber(loop, offset))).toEqual([2, 0]);
  expect([undefined, 0, 2].map((from) => stepFrom(loop, from, 1))).toEqual([0, 1, undefined]);
  expect([undefined, 0].map((from) => stepFrom(loop, from, -1))).toEqual([2, undefined]);
});

test('the last name of a list holds for all later iterations', () => {
  expect([0, 1, 9].map((i) => nameIn({ node: 1, names: ['x', 'h'] }, i))).toEqual(['x', 'h', 'h']);
});
