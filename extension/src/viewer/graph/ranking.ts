/** The rows of an overlay's table, and their order. */
import type { Figure, Figures } from './figures';
import { isScope, type Item } from './item';
import { title } from './words';

export type Column = 'node' | 'line' | 'value';

export interface Order {
  column: Column;
  descending: boolean;
}

export type Row = Figure & { item: Item };

const COMPARE: Record<Column, (a: Row, b: Row) => number> = {
  node: (a, b) => compareText(title(a.item), title(b.item)),
  line: (a, b) =>
    compareText(a.item.span?.file ?? '', b.item.span?.file ?? '') ||
    (a.item.span?.line ?? 0) - (b.item.span?.line ?? 0),
  // A mark outranks any number.
  value: (a, b) => Math.sign(a.marks.length) - Math.sign(b.marks.length) || valueOf(a) - valueOf(b),
};

/** Statements or groups, never both, since a group would count its statements again. */
export function rankedRows(figures: Figures, ofGroups: boolean, order: Order): Row[] {
  const rows: Row[] = [];
  for (const [item, figure] of figures) {
    const isGroupRow = isScope(item) && item.kind !== 'chunk';
    const isListed = ofGroups ? isGroupRow : item.children.length === 0;
    const hasFigure = figure.value !== undefined || figure.marks.length > 0;
    if (item.parent && isListed && hasFigure) rows.push({ ...figure, item });
  }
  const sign = order.descending ? -1 : 1;
  return rows.sort((a, b) => sign * COMPARE[order.column](a, b) || a.item.order - b.item.order);
}

function valueOf({ value }: Row): number {
  return value ?? 0;
}

function compareText(a: string, b: string): number {
  return a < b ? -1 : Number(a > b);
}
