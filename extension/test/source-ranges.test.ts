import { describe, expect, it } from 'vitest';

import { CellText } from '../src/lab/source/lines';
import { hintsOf, nodeAt } from '../src/lab/source/ranges';
import type { NotebookCell } from '../src/lab/source/trace-source';
import { readTrace } from '../src/lab/traces/trace';

type Fields = Record<string, unknown>;

const cell = (id: string, source: string, executionCount: number | null = null): NotebookCell => {
  return { id, executionCount, text: new CellText(source) };
};

/** Each node is at the first place where the code has its text, counted as Python counts. */
function traced(code: string, nodes: [string, Fields?][], recorded: Fields = {}) {
  const place = (offset: number) => {
    const lines = code.slice(0, offset).split('\n');
    return [lines.length, Array.from(lines.at(-1) ?? '').length];
  };
  const nodeOf = ([text, more]: [string, Fields?], id: number) => {
    const start = code.indexOf(text);
    const [[line, column], [end_line, end_column]] = [place(start), place(start + text.length)];
    const span = { file: 'In[1]', line, column, end_line, end_column, text };
    return { id, parent: null, kind: 'api', meta: `f32[${id}]`, span, ...more };
  };
  const lines = new CellText(code).hashes;
  const cells = { 'In[1]': { id: 'a', count: 1, lines, origins: [[0, 0]], ...recorded } };
  const { source } = readTrace({ id: 't', name: 't', nodes: nodes.map(nodeOf), cells });
  source.follow([cell('a', code)]);
  return source;
}

describe('finding a node', () => {
  it('counts columns as the editor does', () => {
    expect(traced('s = "🙂é"; y = f(x)', [['f(x)']]).find(0)).toMatchObject({
      range: { from: { line: 0, column: 15 }, to: { line: 0, column: 19 } },
    });
  });

  it('follows an expression of several lines until something comes between them', () => {
    const source = traced('y = f(\n  x)', [['f(\n  x)']]);
    source.follow([cell('a', '# note\ny = f(\n  x)')]);
    expect(source.find(0)).toMatchObject({ range: { from: { line: 1 }, to: { line: 2 } } });
    source.follow([cell('a', '# note\ny = f(\n  w,\n  x)')]);
    expect(source.find(0).is).toBe('edited');
  });

  it('refuses a span whose text is not at its place', () => {
    expect(traced('y = f(x)', [['f(x)']], { origins: [[0, 1]] }).find(0).is).toBe('nowhere');
  });

  it('knows a cell without an id by its text, then by its count, and stays with it', () => {
    const source = traced('y = f(x)', [['f(x)']], { id: null });
    source.follow([cell('b', 'y = f(x)'), cell('c', 'y = f(x)'), cell('d', 'z = f(x)', 1)]);
    expect(source.find(0).is).toBe('missing');
    source.follow([cell('b', 'y = f(x)'), cell('c', 'y = f(x)', 1)]);
    source.follow([cell('b', 'y = f(x)'), cell('c', '\ny = f(x)', 7)]);
    expect(source.find(0)).toMatchObject({ cellId: 'c', range: { from: { line: 1 } } });
  });

  it("gives the notebook's call for a node in a module", () => {
    const source = traced('y = f(x)', [['f(x)'], ['x', { parent: 0, span: null }]]);
    expect(source.find(1)).toMatchObject({ is: 'called', range: { from: { column: 4 } } });
  });

  it('survives a damaged payload', () => {
    expect(traced('x', [['x', { parent: 0, span: 3 }]]).find(0).is).toBe('nowhere');
    expect(traced('x', [['x']], { lines: 'none' }).find(0).is).toBe('nowhere');
  });
});

describe('nodeAt', () => {
  const code = 'y = f(g(x), 2)  # note';
  const backward = { flags: ['backward'] };
  const nodes: [string, Fields?][] = [['g(x)', backward], ['g(x)'], ['g(x)'], ['f(g(x), 2)']];
  const at = (column: number, selected: number | null = null) => {
    const position = { line: 0, column };
    const source = traced(code, nodes);
    const found = source.find(selected);
    const current = 'range' in found ? found.range : undefined;
    return nodeAt(source.placedIn('a'), { from: position, to: position }, current)?.id;
  };

  it('takes the innermost expression, the value of a target, and nothing in a comment', () => {
    expect([at(8), at(12), at(0), at(20)]).toEqual([1, 3, 3, undefined]);
  });

  it('stays with the selected one of several calls', () => {
    expect([at(8, 2), at(8, 3)]).toEqual([2, 1]);
  });
});

describe('hintsOf', () => {
  const hints = (code: string, ...nodes: [string, Fields?][]) =>
    hintsOf(traced(code, nodes).placedIn('a')).map(({ line, text }) => `${line}: ${text}`);

  it('gives the outermost shapes of each line', () => {
    expect(hints('a, b = f(g(x)), h(x)', ['g(x)'], ['f(g(x))'], ['h(x)'])).toEqual([
      '0: f32[1], f32[2]',
    ]);
    expect(hints('f(g(x),\n  1)', ['g(x)'], ['f(g(x),\n  1)'])).toEqual(['0: f32[0]', '1: f32[1]']);
  });

  it('lists the shapes of different calls once each, up to three', () => {
    expect(hints('f(x)', ['f(x)'], ['f(x)', { meta: 'f32[0]' }], ['f(x)'])).toEqual([
      '0: f32[0] | f32[2]',
    ]);
    expect(hints('f(x)', ['f(x)'], ['f(x)'], ['f(x)'], ['f(x)'])[0]).toMatch(/f32\[2\] \| …$/);
  });

  it('does not show an operand for a statement that printed or failed', () => {
    expect(hints('f(x) @ w', ['f(x)'], ['f(x) @ w', { meta: '' }])).toEqual([]);
    expect(hints('print(f"{x}")', ['f"{x}"', { meta: 'str' }])).toEqual([]);
  });

  it('gives an update of an item the shape of that item', () => {
    const write: [string, Fields] = ['a[0] += 1', { flags: ['write'] }];
    expect(hints('a[0] += 1', write, write)).toEqual(['0: f32[0]']);
  });

  it('leaves out loops and gradients', () => {
    const code = 'for p in ps:\n  f(x)';
    expect(hints(code, ['ps', { kind: 'loop' }], ['f(x)', { flags: ['backward'] }])).toEqual([]);
  });
});
