import { expect, test } from 'vitest';

import { type Analysis, ANALYSES } from '../src/viewer/answers/analyses';
import { Inquiry } from '../src/viewer/answers/inquiry';
import { plotOf } from '../src/viewer/answers/plot';
import { percent, subscript } from '../src/viewer/answers/summary';
import { columnsOf, splitLocations } from '../src/viewer/answers/wording';
import { figureText, magnitude } from '../src/viewer/graph/amounts';
import { logarithmic } from '../src/viewer/graph/logarithmic';
import { Kernel, type Question } from '../src/viewer/kernel';
import { parseViewModel } from '../src/viewer/model';
import { explorationOf, firstScreen, itemOf, node, payload, range, treeOf } from './support';

const [NANS] = ANALYSES as [Analysis];
const answered = (more = {}) => ({ answer: { id: 'a', headline: 'Found', ...more } });

function plot(values: number[], scale: boolean) {
  const points = values.map((value, at) => ({ at, value, label: '' }));
  return plotOf({ title: '', unit: scale ? '' : 'bytes', scale, count: values.length, points });
}

test('the first screen shows the focus, however many siblings it has', () => {
  const nodes = [node(0, null, 'call'), node(500, null), ...range(1, 200).map((i) => node(i, 0))];
  const tree = treeOf(nodes, [], answered({ focus: { node: 120 } }));
  expect(firstScreen(tree).map(({ id }) => id)).toContain(120);
  expect(firstScreen(tree).length).toBeLessThanOrEqual(30);
});

test('a damaged answer gives a message', () => {
  const chart = { title: '', unit: '', count: 1, points: [{ at: 0, value: 'much' }] };
  expect(() => parseViewModel(payload([], [], answered({ charts: [chart] })))).toThrow('damaged');
});

test('a scale takes the largest, has no shares, and goes with its answer', () => {
  const nodes = [node(1, null, 'loop', { first: 0, count: 3 }), node(2, 1), node(3, 1)];
  // prettier-ignore
  const entries = [[2, 1e-6], [3, 1e-9, [0]], [3, 5, [2]]];
  const overlays = [{ name: 'Scale', unit: '', scale: true, entries }];
  const more = { overlays, overlay: 'Scale', ...answered({ overlays: ['Scale'] }) };
  const exploration = explorationOf(nodes, more);
  const item = (id: number) => itemOf(exploration.tree, id);
  const figures = () => [1, 2, 3].map((id) => exploration.extrasOf(item(id)).figure);
  expect(figures()).toEqual(['5', '1e-6', '5']);
  exploration.step(item(1), 0);
  expect(figures()).toEqual(['5', '1e-6', '1e-9']);
  exploration.dismissAnswer();
  expect([exploration.overlay, exploration.overlays.size]).toEqual([undefined, 0]);
});

test('colour goes by the logarithm, over one decade at least', () => {
  const { levelOf } = logarithmic([0, 1e-8, 1]);
  expect([0, 1e-8, 1e-4, 1].map((value) => levelOf(value).toFixed(2)).join()).toBe(
    '0.00,0.08,0.54,1.00',
  );
  expect(logarithmic([0.99, 1]).levelOf(0.99)).toBeGreaterThan(0.99);
});

test('a chart has round ticks and a peak, and what is not finite at its top', () => {
  const memory = plot([1000, 7000, 7000, NaN], false);
  expect(memory.ticks.map(({ text }) => text)).toEqual(['0', '2 kB', '4 kB', '6 kB', '8 kB']);
  expect(memory.spots.map(({ y }) => y)).toEqual([0.125, 0.875, 0.875, 1]);
  expect(memory.peak?.at).toBe(1);
  const scales = plot([1e-8, 1e-4, 1, 0], true);
  expect(scales.ticks.map(({ text }) => text)).toEqual(['1e-8', '1e-6', '1e-4', '0.01', '1']);
  expect(scales.spots.map(({ y }) => y)).toEqual([0, 0.5, 1, 0]);
});

test.each([[[]], [[0]], [[NaN]], [[5e-324]], [[-1.7e308, 1.7e308]]])('%j can be plotted', (own) => {
  for (const scale of [false, true]) {
    const { spots, ticks } = plot(own, scale);
    expect([...spots, ...ticks].every(({ y }) => y >= 0 && y <= 1)).toBe(true);
  }
});

test('numbers, shares and subscripts are short', () => {
  const numbers = [0, 0.12345, -1234.5, 1e10, 3.04e-7, NaN, -Infinity];
  expect(numbers.map(magnitude).join(' ')).toBe('0 0.123 -1234 1e10 3.04e-7 NaN -inf');
  expect(figureText(1234.5, { unit: '%', scale: true })).toBe('1235%');
  expect([0, 1e-9, 0.0123, 0.999, 1].map(percent).join(' ')).toBe('0% <0.01% 1.2% >99% 100%');
  expect(subscript([2, 8, 100], { index: [1], steps: [1, 3], cells: [] }, 4, 33)).toBe(
    '[1, 4, 99:100]',
  );
});

test('an inquiry tells its progress, and drops the answer of a job that was stopped', async () => {
  const sent: Question[] = [];
  const kernel = new Kernel('id', (question, heard) => {
    sent.push(question);
    heard?.({ progress: { title: 'Searching', share: 0.5 } });
    return Promise.resolve(payload([node(1, null)], [], answered()));
  });
  const inquiry = new Inquiry();
  const stopped = inquiry.start(NANS, kernel);
  expect(inquiry.job?.progress?.share).toBe(0.5);
  inquiry.stop();
  await stopped;
  expect(sent[1]).toMatchObject({ ask: 'stop', job: sent[0]?.job });
  expect(inquiry.answered).toBeUndefined();
  await inquiry.start(NANS, kernel);
  expect([inquiry.job, inquiry.answered?.answer?.headline]).toEqual([undefined, 'Found']);
});

test.each([
  [null, 'none is running'],
  [{}, 'no longer has this trace'],
  [{ refusal: 'It is abstract.' }, 'It is abstract.'],
  [{ stopped: true }, 'interrupted'],
])('the outcome %j reads as a sentence', async (outcome, text) => {
  const inquiry = new Inquiry();
  await inquiry.start(NANS, new Kernel('id', () => Promise.resolve(outcome)));
  expect(inquiry.refusal).toContain(text);
});

test('a retraced call is flagged, and so are the groups around it', () => {
  const retraces = [{ node: 2, reason: 'x changed shape', count: 1 }];
  const tree = treeOf([node(1, null, 'call'), node(2, 1), node(3, 1)], [], { retraces });
  expect([1, 2, 3].map((id) => itemOf(tree, id).marks.has('retraced'))).toEqual([
    true,
    true,
    false,
  ]);
});

test.each([
  ['`f(x)` (In[1], line 8 in jit(f)/g[7]) takes (all) 2 ms.', [' (In[1], line 8 in jit(f)/g[7])']],
  ['`a` (m.py, line 1) and `b` (m.py, line 2).', [' (m.py, line 1)', ' (m.py, line 2)']],
  ['`a` (estimated), line 3', []],
  ['`a` (m.py, line 1 in jit(f…', []],
])('the locations in %s', (text, locations) => {
  const parts = splitLocations(text);
  expect(parts.filter((_, i) => i % 2)).toEqual(locations);
  expect(parts.join('')).toBe(text);
});

test('a table leads with what a row is about, and drops empty columns', () => {
  const kinds = (columns: string[]) => {
    const rows = [{ cells: ['added', 'x', '2 ms', 'In[12], line 3', ''], place: null }];
    return columnsOf({ columns, rows }).map(({ kind }) => kind);
  };
  expect(kinds(['Change', 'Statement', 'Time', 'Line', 'Path'])).toEqual([
    'text',
    'main',
    'figure',
    'text',
  ]);
  expect(kinds(['Site', 'Weight', 'Time', 'Format', 'Path'])).toEqual([
    'main',
    'text',
    'figure',
    'text',
  ]);
});
