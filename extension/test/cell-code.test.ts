import { expect, it } from 'vitest';

import { gistOf, isTraced, loadsExtension } from '../src/lab/cell-code';

it('finds the magic among the leading ones only', () => {
  const traced = ['%%trace', '\n%%trace t --quiet\nx', '%%time\n%%trace\nx'];
  const plain = ['%%traceback\nx', 'x\n%%trace', '# %%trace\nx', '%trace x'];
  expect([...traced, ...plain].filter(isTraced)).toEqual(traced);
});

it('finds the line that loads the extension', () => {
  const loading = ['import jax\n%load_ext inspector', '%reload_ext  inspector # again'];
  const others = ['# %load_ext inspector', '%load_ext inspector_two', 'import inspector'];
  expect([...loading, ...others].filter(loadsExtension)).toEqual(loading);
});

it.each([
  ['%%trace\nh = f(x)\ny = g(h)\nprint(y)\n', 'y = g(h)'],
  ['%%trace\nfor i in range(3):\n    x += 1\n# done', 'for i in range(3):'],
  ['%trace y = f(x)\nz = 1', '%trace y = f(x)'],
  ['%%trace\nprint(f(x))', 'print(f(x))'],
  ['%%trace', ''],
])('sums up %j', (source, gist) => {
  expect(gistOf(source)).toBe(gist);
});
