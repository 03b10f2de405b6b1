import { expect, test } from 'vitest';

import { parseViewModel, PayloadError } from '../src/viewer/model';
import { node, payload } from './support';

test('optional fields may be absent or null, and unknown ones are ignored', () => {
  const { nodes } = parseViewModel(payload([node(-1, null, 'api', { params: null, later: 1 })]));
  expect(nodes[0]).toMatchObject({ id: -1, params: [], flags: [] });
});

test('a newer version asks for an upgrade, whatever its fields', () => {
  expect(() => parseViewModel({ version: 2 })).toThrow(/newer graph-inspector \(format 2/);
});

test.each([
  [null, 'its data'],
  ['text', 'its data'],
  [{}, 'version'],
  [payload([node(1, null, 'constructor')]), 'nodes.0.kind'],
  [payload([node(1, null, 'api', { label: 3 })]), 'nodes.0.label'],
  [payload([node(1.5, null)]), 'nodes.0.id'],
  [payload([node(1, null), node(1, null)]), 'node 1 appears twice'],
  [payload([node(1, 1)]), 'node 1 has no parent'],
  [payload([node(1, 2), node(2, 1)]), 'node 1 has no parent'],
  [payload([node(1, null)], [[1, 2]]), 'missing end'],
])('a damaged payload names its fault (%#)', (damaged, fault) => {
  expect(() => parseViewModel(damaged)).toThrow(PayloadError);
  expect(() => parseViewModel(damaged)).toThrow(fault);
});
