/** Turns a plan and Graphviz's x positions into the geometry of one group's contents. */
import type { Item } from '../graph/item';
import type { Link } from '../graph/wiring';
import { clamp, type Point, type Size } from './geometry';
import type { Plan, Shape, Slot, Stop } from './plan';

/**
 * A `flow` runs down through the rows. The others go round by the group's margin: `carried` back to
 * the next iteration, and `remote` for a link left out of the layout.
 */
export interface Route {
  link: Link;
  style: 'flow' | 'carried' | 'remote';
  points: Point[];
}

/** Coordinates are relative to the group's top left corner. */
export interface Placement extends Required<Shape> {
  corners: Map<Item, Point>;
  routes: Route[];
}

interface Band {
  top: number;
  bottom: number;
}

const ROW_GAP = 20;
const MAX_ROW_GAP = 44;
const BORDER_GAP = 12;
const ARRIVAL_INSET = 14;
const ARRIVAL_GAP = 10;
const GUTTER = 6;
const GUTTERS = 3;

export function placeGroup(plan: Plan, centres: Map<Slot, number>, header: Size): Placement {
  const { padding } = plan.spacing;
  const links = [...plan.paths.keys()];
  const [carriers, gutters] = [carriersOf(links), guttersFor(links)];
  const edge = (side: number) =>
    [...centres].map(([slot, centre]) => centre + (side * slot.width) / 2);
  const [left, right] = [Math.min(...edge(-1)), Math.max(...edge(1))];
  const width = Math.ceil(Math.max(right - left + 2 * padding + gutters, header.width));
  const shift = (width - gutters - left - right) / 2;
  const leftOf = (slot: Slot) => (centres.get(slot) ?? 0) + shift - slot.width / 2;
  const xOf = ({ slot, port }: Stop) => leftOf(slot) + (port ?? slot.width / 2);

  const arrivals = spreadArrivals(plan, xOf);
  const bands = stackRows(plan, header.height, arrivals, xOf);
  const bandOf = (slot: Slot) => bands[slot.row] ?? { top: 0, bottom: 0 };

  const routes = [...plan.paths].map(([link, { stops, laidOut }]): Route => {
    const points = stops.flatMap((stop, index) => {
      const { top, bottom } = bandOf(stop.slot);
      if (index === stops.length - 1) return [{ x: arrivals.get(link) ?? xOf(stop), y: top }];
      const x = xOf(stop);
      return [
        { x, y: index === 0 ? top + stop.slot.height : top },
        { x, y: bottom },
      ];
    });
    if (laidOut) return { link, style: 'flow', points };
    if (!link.carried) return { link, style: 'remote', points: detour(points, padding / 2) };
    const gutter = width - GUTTER * (1.3 + (carriers.indexOf(sourceOf(link)) % GUTTERS));
    return { link, style: 'carried', points: detour(points, gutter) };
  });

  const crossings = (slots: Map<number, Slot>) =>
    new Map([...slots].map(([port, slot]) => [port, xOf({ slot })]));
  return {
    width,
    height: bands.at(-1)?.bottom ?? 0,
    entries: crossings(plan.entries),
    exits: crossings(plan.exits),
    corners: new Map(
      [...plan.children].map(([item, slot]) => [item, { x: leftOf(slot), y: bandOf(slot).top }]),
    ),
    routes,
  };
}

/** The width at a group's right side that the links to the next iteration take. */
export function guttersFor(links: Link[]): number {
  return Math.min(carriersOf(links).length, GUTTERS) * GUTTER;
}

function carriersOf(links: Link[]): number[] {
  return [...new Set(links.filter((link) => link.carried).map(sourceOf))];
}

function sourceOf(link: Link): number {
  return link.from.port;
}

/** Lets each link drop straight onto its node where it can, with no two arrows on one spot. */
function spreadArrivals(plan: Plan, xOf: (stop: Stop) => number): Map<Link, number> {
  const wishes = new Map<Slot, { link: Link; x: number }[]>();
  for (const [link, { stops, laidOut }] of plan.paths) {
    const [before, last] = stops.slice(-2);
    if (!before || !last || last.port !== undefined || last.slot.height === 0) continue;
    const x = laidOut ? xOf(before) : Number.MAX_SAFE_INTEGER * (link.carried ? 1 : -1);
    wishes.set(last.slot, [...(wishes.get(last.slot) ?? []), { link, x }]);
  }
  const arrivals = new Map<Link, number>();
  for (const [slot, wanted] of wishes) {
    const reach = slot.width / 2 - ARRIVAL_INSET;
    const gap = Math.min(ARRIVAL_GAP, (2 * reach) / wanted.length);
    let low = xOf({ slot }) - reach;
    wanted.sort((a, b) => a.x - b.x);
    wanted.forEach(({ link, x }, index) => {
      const arrival = clamp(x, low, xOf({ slot }) + reach - gap * (wanted.length - 1 - index));
      arrivals.set(link, arrival);
      low = arrival + gap;
    });
  }
  return arrivals;
}

/** Rows are further apart where links travel far sideways between them. */
function stackRows(
  plan: Plan,
  headerHeight: number,
  arrivals: Map<Link, number>,
  xOf: (stop: Stop) => number,
): Band[] {
  const travel: number[] = [];
  const detours = new Set<number>();
  for (const [link, { stops, laidOut }] of plan.paths) {
    stops.reduce((from, to) => {
      const { row } = to.slot;
      const x = (to === stops.at(-1) ? arrivals.get(link) : undefined) ?? xOf(to);
      if (laidOut) travel[row] = Math.max(travel[row] ?? 0, Math.abs(x - xOf(from)));
      else detours.add(from.slot.row + 1).add(row);
      return to;
    });
  }
  let y = 0;
  return plan.rows.map((slots, row) => {
    if (row === 0) return { top: 0, bottom: (y = Math.max(headerHeight - 6, 0)) };
    const atBorder = row === 1 || row === plan.rows.length - 1;
    const least = (atBorder ? BORDER_GAP : ROW_GAP) + (detours.has(row) ? 8 : 0);
    const top = y + Math.round(Math.min(least + (travel[row] ?? 0) / 10, MAX_ROW_GAP));
    y = top + Math.max(0, ...slots.map((slot) => slot.height));
    return { top, bottom: y };
  });
}

function detour([start, below, end]: Point[], gutter: number): Point[] {
  if (!start || !below || !end) return [];
  const [out, back] = [below.y + 9, end.y - 13];
  return [
    start,
    { x: start.x, y: out },
    { x: gutter, y: out },
    { x: gutter, y: back },
    { x: end.x, y: back },
    end,
  ];
}
