/**
 * Puts one group's children in rows, and decides which links get a lane through those rows.
 * Knowing the rows before Graphviz runs is what lets long links be left out, and lets a row wrap
 * to the width of the viewer.
 */
import type { Item } from '../graph/item';
import type { End, Link } from '../graph/wiring';
import type { Size } from './geometry';
import { consumersOf, ranksByDepth, ranksInOrder } from './ranks';

/** The outside of a child: its size and, if it is open, the x of each crossing of its border. */
export interface Shape extends Size {
  entries?: Map<number, number>;
  exits?: Map<number, number>;
}

/** A place in a row: a child, a crossing of the group's border, or a lane passing through. */
export interface Slot extends Size {
  row: number;
}

/** Where a link touches a slot. `port` is an x within an open child. */
export interface Stop {
  slot: Slot;
  port?: number | undefined;
}

export interface Plan {
  spacing: Spacing;
  /** The first row holds the entries and the last the exits; either may be empty. */
  rows: Slot[][];
  children: Map<Item, Slot>;
  entries: Map<number, Slot>;
  exits: Map<number, Slot>;
  /** The stops of each link: one in every row if it is laid out, else only its two ends. */
  paths: Map<Link, { stops: Stop[]; laidOut: boolean }>;
}

export interface Spacing {
  /** There is room for one node in a row. */
  narrow: boolean;
  /** Between a group's border and its contents. */
  padding: number;
  /** Between the slots of a row. */
  gap: number;
}

export function spacingFor(width: number): Spacing {
  return width < 420
    ? { narrow: true, padding: 6, gap: 6 }
    : { narrow: false, padding: 12, gap: 14 };
}

const MAX_LANES = { narrow: 3, wide: 8 };
const MAX_SPAN = 16;
const MAX_FAN_OUT = 10;

export function planGroup(
  shapes: Map<Item, Shape>,
  links: Link[],
  rowWidth: number,
  spacing: Spacing,
): Plan {
  const rows: Slot[][] = [[]];
  const addSlot = (row: number, { width, height }: Size = { width: 1, height: 0 }): Slot => {
    const slot = { row, width, height };
    (rows[row] ??= []).push(slot);
    return slot;
  };
  const children = new Map<Item, Slot>();
  const consumers = consumersOf([...shapes.keys()], links);
  for (const rank of spacing.narrow ? ranksInOrder(consumers) : ranksByDepth(consumers)) {
    let used = Infinity;
    for (const item of rank) {
      const shape = shapes.get(item) ?? { width: 0, height: 0 };
      const wraps = spacing.narrow || used + shape.width > rowWidth;
      children.set(item, addSlot(rows.length - (wraps ? 0 : 1), shape));
      used = (wraps ? 0 : used) + shape.width + spacing.gap;
    }
  }
  const lastRow = rows.push([]) - 1;
  const crossings = { entries: new Map<number, Slot>(), exits: new Map<number, Slot>() };
  const stopAt = ({ item, port }: End, side: 'entries' | 'exits'): Stop => {
    const child = item && children.get(item);
    if (item && child) return { slot: child, port: shapes.get(item)?.[side]?.get(port) };
    // A link leaves a child by an exit, but leaves the group's own border at an entry.
    const border = side === 'exits' ? crossings.entries : crossings.exits;
    const slot = border.get(port) ?? addSlot(side === 'exits' ? 0 : lastRow);
    border.set(port, slot);
    return { slot };
  };
  const ends = links.map((link) => ({
    link,
    from: stopAt(link.from, 'exits'),
    to: stopAt(link.to, 'entries'),
  }));
  const paths = assignLanes(ends, MAX_LANES[spacing.narrow ? 'narrow' : 'wide'], addSlot);
  return { spacing, rows, children, ...crossings, paths };
}

/** Gives lanes to the shortest links first. All links from one source share a lane. */
function assignLanes(
  ends: { link: Link; from: Stop; to: Stop }[],
  maxLanes: number,
  addSlot: (row: number) => Slot,
): Plan['paths'] {
  const paths: Plan['paths'] = new Map();
  const sources = new Map<string, { lane: Stop[]; fanOut: number }>();
  const lanesInRow: number[] = [];
  const span = ({ from, to }: (typeof ends)[number]) => to.slot.row - from.slot.row;
  for (const end of ends.toSorted((a, b) => span(a) - span(b))) {
    const { link, from, to } = end;
    const key = `${link.from.item?.id},${link.from.port}`;
    const source = sources.get(key) ?? { lane: [], fanOut: 0 };
    sources.set(key, source);
    const newRows: number[] = [];
    for (let row = from.slot.row + source.lane.length + 1; row < to.slot.row; row++) {
      newRows.push(row);
    }
    const laidOut =
      !link.carried &&
      span(end) > 0 &&
      source.fanOut < MAX_FAN_OUT &&
      newRows.length <= MAX_SPAN &&
      newRows.every((row) => (lanesInRow[row] ?? 0) < maxLanes);
    if (laidOut) {
      source.fanOut++;
      for (const row of newRows) {
        lanesInRow[row] = (lanesInRow[row] ?? 0) + 1;
        source.lane.push({ slot: addSlot(row) });
      }
    }
    paths.set(link, { stops: [from, ...(laidOut ? source.lane : []), to], laidOut });
  }
  return paths;
}
