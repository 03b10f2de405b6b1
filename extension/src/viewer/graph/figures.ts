/** What an overlay says of each item: its statements' values, over groups and iterations. */
import type { ViewOverlay } from '../model';
import { ancestors, descendants, type Item } from './item';
import { iterates, type Steps } from './iterations';

interface Entry {
  value: number | string;
  /** One for each loop around the statement. Without them, the value holds in every iteration. */
  indices: number[] | undefined;
}

export interface Overlay extends Omit<ViewOverlay, 'entries'> {
  entries: Map<number, Entry[]>;
}

export interface Figure {
  value: number | undefined;
  marks: string[];
  /** The iterations in which the item itself first has a mark. */
  markedAt: number[] | undefined;
}

export type Figures = Map<Item, Figure>;

const MOST_MARKS = 3;

export function addOverlays(overlays: Map<string, Overlay>, more: ViewOverlay[]): void {
  for (const { entries, ...rest } of more) {
    const overlay = overlays.get(rest.name) ?? { ...rest, entries: new Map<number, Entry[]>() };
    overlays.set(rest.name, overlay);
    overlay.averaged ||= rest.averaged;
    for (const [id, value, indices] of entries) {
      const own = overlay.entries.get(id) ?? [];
      own.push({ value, indices: indices ?? undefined });
      overlay.entries.set(id, own);
    }
  }
}

type Combine = (a: number, b: number) => number;

/** Magnitudes do not add up. */
function combinerOf({ scale }: Overlay): Combine {
  return scale ? Math.max : (a, b) => a + b;
}

/** A loop's stepper narrows the figures inside it, and leaves the loop's own whole. */
export function figuresOf(root: Item, overlay: Overlay, steps: Steps): Figures {
  const figures = sumInside(root, overlay, [], 1);
  figures.set(root, sumOf(root.children, figures, combinerOf(overlay)));
  for (const loop of [...steps.keys()].sort((a, b) => a.depth - b.depth)) {
    const loops = [...ancestors(loop), loop].filter(iterates);
    const wanted = loops.map((each) => {
      const offset = steps.get(each);
      return offset === undefined ? undefined : (each.first ?? 0) + offset;
    });
    const times = loops.reduce((n, each) => n * (steps.has(each) ? 1 : (each.count ?? 1)), 1);
    for (const [item, figure] of sumInside(loop, overlay, wanted, times)) figures.set(item, figure);
  }
  return figures;
}

function sumInside(
  scope: Item,
  overlay: Overlay,
  wanted: (number | undefined)[],
  times: number,
): Figures {
  const { entries, once, scale } = overlay;
  const combine = combinerOf(overlay);
  const items = [...descendants(scope, () => true)];
  const timesInside = new Map<Item | null, number>([[scope, times]]);
  const timesOf = (item: Item) => timesInside.get(item.parent) ?? 1;
  for (const item of items) {
    timesInside.set(item, timesOf(item) * (iterates(item) ? (item.count ?? 1) : 1));
  }
  const figures: Figures = new Map();
  for (const item of items.reverse()) {
    const figure = sumOf(item.children, figures, combine);
    let own: number | undefined;
    for (const { value, indices } of entries.get(item.id) ?? []) {
      if (indices && wanted.some((index, i) => index !== undefined && index !== indices[i]))
        continue;
      if (typeof value === 'number') {
        const all = value * (indices || once || scale ? 1 : timesOf(item));
        own = own === undefined ? all : combine(own, all);
      } else {
        addMark(figure, value);
        figure.markedAt ??= indices;
      }
    }
    figure.value = own ?? figure.value;
    figures.set(item, figure);
  }
  return figures;
}

function sumOf(items: Item[], figures: Figures, combine: Combine): Figure {
  const sum: Figure = { value: undefined, marks: [], markedAt: undefined };
  for (const { value, marks } of items.flatMap((item) => figures.get(item) ?? [])) {
    if (value !== undefined)
      sum.value = sum.value === undefined ? value : combine(sum.value, value);
    for (const mark of marks) addMark(sum, mark);
  }
  return sum;
}

function addMark({ marks }: Figure, mark: string): void {
  if (marks.length < MOST_MARKS && !marks.includes(mark)) marks.push(mark);
}
