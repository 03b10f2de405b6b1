/** Draws the links between nodes. */
import type { Measure } from '../layout/caption';
import { overlaps, type Point, type Rect } from '../layout/geometry';
import type { Route } from '../layout/place';
import type { Pen } from './pen';
import type { Theme } from './theme';

const ARROW_LENGTH = 6;
const ARROW = `M0 0l-3.2-${ARROW_LENGTH}h6.4z`;
/** A short line that ends in a ring says that a link goes on elsewhere. */
const STUBS = {
  leaving: 'M0 0v8.8a2.2 2.2 0 1 0 .01 0',
  arriving: 'M0 0v-8.8a2.2 2.2 0 1 1 .01 0',
};
const CORNER = 5;
const LABEL = { gap: 6, height: 13, padding: 3, mostLetters: 60 };
/** How what no gradient flows through is drawn. */
export const STOPPED = { dots: [0.5, 3.5], opacity: 0.5 };

const lines = new WeakMap<Route, string>();

export function paintRoute(
  pen: Pen,
  route: Route,
  colour: string,
  lit: boolean,
  stopped: boolean,
): void {
  const { link, style, points } = route;
  const [start, end] = [points[0], points.at(-1)];
  if (!start || !end) return;
  const arrives = link.wires.some((wire) => wire.to === link.to.item);
  const dash = stopped ? STOPPED.dots : style === 'carried' ? [3, 4] : undefined;
  const ink = { stroke: colour, width: lit ? 2 : 1.2, ...(dash && { dash }) };
  if (style === 'remote' && !lit) {
    pen.path(STUBS.leaving, start, ink);
    pen.path(STUBS.arriving, end, ink);
  } else {
    const line = lines.get(route) ?? lineOf(route, start, arrives);
    lines.set(route, line);
    pen.path(line, start, ink);
  }
  if (arrives) pen.path(ARROW, end, { fill: colour, opacity: stopped ? STOPPED.opacity : 1 });
}

/** Writes each link's shape beside its arrowhead, where there is room for it up to `right`. */
export function paintRouteLabels(
  pen: Pen,
  routes: Route[],
  { colours, fonts }: Theme,
  measure: Measure,
  right: number,
): void {
  const ends = routes.flatMap(({ points }) => points.at(-1) ?? []);
  const taken: Rect[] = ends.map(({ x, y }) => ({ x: x - 4, y: y - 12, width: 8, height: 12 }));
  for (const { link, points } of routes) {
    const arriving = link.wires.filter((wire) => wire.to === link.to.item);
    const whole = [...new Set(arriving.flatMap((wire) => wire.metas))].join(', ');
    const end = points.at(-1);
    if (!whole || !end) continue;
    const text = whole.length > LABEL.mostLetters ? `${whole.slice(0, LABEL.mostLetters)}…` : whole;
    const width = measure(text, 'param') + 2 * LABEL.padding;
    const y = end.y - LABEL.height - 4;
    const spot = [end.x + LABEL.gap, end.x - LABEL.gap - width]
      .map((x) => ({ x, y, width, height: LABEL.height }))
      .filter(({ x }) => x >= 0 && x + width <= right)
      .find((rect) => !taken.some((other) => overlaps(rect, other)));
    if (!spot) continue;
    taken.push(spot);
    pen.rect(spot, 3, { fill: colours.background });
    const baseline = { x: spot.x + LABEL.padding, y: y + LABEL.height - 3 };
    pen.text(text, baseline, fonts.param, { fill: colours.selected });
  }
}

/** Relative to the start, so that like links share one path, and far ones keep their precision. */
function lineOf({ style, points }: Route, start: Point, arrives: boolean): string {
  const line = points.map(({ x, y }, index) => ({
    x: x - start.x,
    y: y - start.y - (arrives && index === points.length - 1 ? ARROW_LENGTH : 0),
  }));
  const segments = line.slice(1).map((to, index) => {
    const [from = to, next] = [line[index], line[index + 2]];
    if (style !== 'flow') return next ? roundedCorner(from, to, next) : `L${pair(to)}`;
    const y = (from.y + to.y) / 2;
    return `C${pair({ x: from.x, y })} ${pair({ x: to.x, y })} ${pair(to)}`;
  });
  return `M0 0${segments.join('')}`;
}

function roundedCorner(from: Point, corner: Point, to: Point): string {
  const towards = ({ x, y }: Point) => {
    const part = Math.min(CORNER / Math.hypot(x - corner.x, y - corner.y), 0.5);
    return pair({ x: corner.x + (x - corner.x) * part, y: corner.y + (y - corner.y) * part });
  };
  return `L${towards(from)}Q${pair(corner)} ${towards(to)}`;
}

function pair({ x, y }: Point): string {
  return `${Math.round(x * 10) / 10} ${Math.round(y * 10) / 10}`;
}
