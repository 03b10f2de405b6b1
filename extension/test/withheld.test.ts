import { expect, test } from 'vitest';

import type { Question } from '../src/viewer/kernel';
import { explorationOf, itemOf, node, payload, range } from './support';

const withheld = (start: number, stop: number) => ({
  withheld: { start, stop, size: stop - start - 1, flags: ['break'] },
});
const nodes = [node(0, null), node(1, null, 'call', withheld(1, 52)), node(52, null)];
const edges = [0, 1].map((from) => ({ from, to: from ? 52 : 1 }));
// prettier-ignore
const contents = payload(range(2, 50).map((id) => node(id, 1)), [[0, 2], [51, 52]]);

function served(answer: unknown) {
  const questions: Question[] = [];
  const exploration = explorationOf(nodes, { edges }, (question) => {
    questions.push(question);
    return Promise.resolve(answer);
  });
  return { exploration, questions, group: itemOf(exploration.tree, 1) };
}

test('a withheld group stays closed, and tells its size and its badges', () => {
  const { exploration, group } = served(null);
  expect([exploration.open.has(group), group.size, [...group.marks]]).toEqual([
    false,
    50,
    ['break'],
  ]);
});

test('opening it fetches it once, folds it, and moves its edges inside', async () => {
  const { exploration, questions, group } = served(contents);
  await Promise.all([exploration.openGroup(group), exploration.openGroup(group)]);
  expect(questions).toMatchObject([{ ask: 'contents', groups: [1], withheld: [1] }]);
  expect(group.children.map(({ kind }) => kind)).toEqual(['chunk', 'chunk', 'chunk']);
  expect(exploration.tree.edges.map(({ from, to }) => `${from.id}-${to.id}`)).toEqual([
    '0-2',
    '51-52',
  ]);
});

test('a statement is reached through the group that holds it', async () => {
  const { exploration, questions } = served(contents);
  expect((await exploration.reach(30))?.label).toBe('v30');
  expect(await exploration.reach(99)).toBeUndefined();
  expect(questions).toMatchObject([{ reach: 30 }]);
});

test('opening everything goes through what it fetches', async () => {
  const { exploration } = served(contents);
  expect(await exploration.openAll(exploration.tree.root)).toBe(true);
  expect(exploration.open.size).toBe(4);
});

test.each([
  [null, 'none is running'],
  [payload([node(0, 1)]), 'appears twice'],
])('a missing or damaged answer leaves the group as it was (%#)', async (answer, reason) => {
  const { exploration, group } = served(answer);
  await expect(exploration.openGroup(group)).rejects.toThrow(reason);
  expect([exploration.open.has(group), exploration.tree.edges.length]).toEqual([false, 2]);
});

test('opening everything asks for big groups one by one, and for what they withhold', async () => {
  const groups = [
    node(0, null, 'call', withheld(0, 1000)),
    node(1000, null, 'call', withheld(1000, 2000)),
  ];
  const answers = [
    payload([node(1, 0, 'call', withheld(1, 1000))]),
    payload([node(2, 1)]),
    payload([node(1001, 1000)]),
  ];
  const questions: Question[] = [];
  const exploration = explorationOf(groups, { edges: [] }, (question) =>
    Promise.resolve(answers[questions.push(question) - 1]),
  );
  expect(await exploration.openAll(exploration.tree.root)).toBe(true);
  expect(questions.map((question) => question.groups)).toEqual([[0], [1], [1000]]);
});
