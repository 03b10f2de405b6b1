/** What the kernel tells of one array. docs/view-format.md describes it. */
import * as v from 'valibot';

import { anyNumber, count, finite } from '../model';

const slice = v.object({
  index: v.array(count),
  steps: v.tuple([count, count]),
  cells: v.array(v.array(anyNumber)),
});

const summary = v.object({
  name: v.string(),
  meta: v.string(),
  shape: v.array(count),
  ...{ min: v.nullish(anyNumber), max: v.nullish(anyNumber) },
  ...{ mean: v.nullish(anyNumber), std: v.nullish(anyNumber) },
  ...{ zeros: finite, nans: finite, infinities: finite },
  histogram: v.array(count),
  slice: v.nullable(slice),
});

export const described = v.object({
  names: v.array(v.string()),
  value: v.nullable(summary),
  gradient: v.nullable(summary),
});

export type Described = v.InferOutput<typeof described>;
export type Summary = v.InferOutput<typeof summary>;
export type Slice = v.InferOutput<typeof slice>;

/** Never rounded to none or to all. */
export function percent(share: number): string {
  if (share >= 0.995 && share < 1) return '>99%';
  if (share > 0 && share < 1e-4) return '<0.01%';
  return `${share < 0.1 ? Number((100 * share).toPrecision(2)) : Math.round(100 * share)}%`;
}

/** The subscript of a cell, which may cover several elements: `[0, 3, 8:12]`. */
export function subscript(shape: number[], slice: Slice, row: number, column: number): string {
  const along = (cell: number, step: number, size = 1) =>
    step > 1 ? `${cell * step}:${Math.min((cell + 1) * step, size)}` : String(cell);
  const [down, across] = slice.steps;
  const own = [along(row, down, shape.at(-2)), along(column, across, shape.at(-1))];
  return `[${[...slice.index, ...own.slice(shape.length > 1 ? 0 : 1)].join(', ')}]`;
}
