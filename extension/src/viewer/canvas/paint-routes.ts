/** Draws the links between nodes. */
import { overlaps, type Point, type Rect } from '../layout/geometry';
import type { Route } from '../layout/place';
import type { Theme } from './theme';

const ARROW = { length: 6, halfWidth: 3.2 };
const STUB = 11;
const CORNER = 5;
const LABEL = { gap: 6, height: 13, padding: 3, mostLetters: 60 };
/** How what no gradient flows through is drawn. */
export const STOPPED = { dots: [1.5, 3], opacity: 0.45 };

export function paintRoute(
  context: CanvasRenderingContext2D,
  { link, style, points }: Route,
  colour: string,
  lit: boolean,
  stopped: boolean,
): void {
  const [start, end] = [points[0], points.at(-1)];
  if (!start || !end) return;
  const arrives = link.wires.some((wire) => wire.to === link.to.item);
  const line = arrives ? points.with(-1, { x: end.x, y: end.y - ARROW.length }) : points;
  context.strokeStyle = context.fillStyle = colour;
  context.lineWidth = lit ? 2 : 1.2;
  context.beginPath();
  if (style === 'flow') {
    traceFlow(context, line);
  } else if (style === 'carried' || lit) {
    context.setLineDash(style === 'carried' ? [4, 3] : []);
    traceDetour(context, line);
  } else {
    traceStub(context, start, 1);
    traceStub(context, end, -1);
  }
  if (stopped) context.setLineDash(STOPPED.dots);
  context.stroke();
  context.setLineDash([]);
  context.globalAlpha = stopped ? STOPPED.opacity : 1;
  if (arrives) {
    context.beginPath();
    context.moveTo(end.x, end.y);
    context.lineTo(end.x - ARROW.halfWidth, end.y - ARROW.length);
    context.lineTo(end.x + ARROW.halfWidth, end.y - ARROW.length);
    context.fill();
  }
  context.globalAlpha = 1;
}

/** Writes each link's shape beside its arrowhead, unless another label is in the way. */
export function paintRouteLabels(
  context: CanvasRenderingContext2D,
  routes: Route[],
  { colours, fonts }: Theme,
): void {
  const taken: Rect[] = [];
  context.font = fonts.param;
  for (const { link, points } of routes) {
    const arriving = link.wires.filter((wire) => wire.to === link.to.item);
    const whole = [...new Set(arriving.flatMap((wire) => wire.metas))].join(', ');
    const end = points.at(-1);
    if (!whole || !end) continue;
    const text = whole.length > LABEL.mostLetters ? `${whole.slice(0, LABEL.mostLetters)}…` : whole;
    const width = context.measureText(text).width + 2 * LABEL.padding;
    const y = end.y - LABEL.height - 2;
    const spot = [end.x + LABEL.gap, end.x - LABEL.gap - width]
      .map((x) => ({ x, y, width, height: LABEL.height }))
      .find((rect) => !taken.some((other) => overlaps(rect, other)));
    if (!spot) continue;
    taken.push(spot);
    context.fillStyle = colours.background;
    context.beginPath();
    context.roundRect(spot.x, y, width, LABEL.height, 3);
    context.fill();
    context.fillStyle = colours.selected;
    context.fillText(text, spot.x + LABEL.padding, y + LABEL.height - 3);
  }
}

function traceFlow(context: CanvasRenderingContext2D, points: Point[]): void {
  points.reduce((from, to, index) => {
    if (index === 1) context.moveTo(from.x, from.y);
    const middle = (from.y + to.y) / 2;
    context.bezierCurveTo(from.x, middle, to.x, middle, to.x, to.y);
    return to;
  });
}

function traceDetour(context: CanvasRenderingContext2D, points: Point[]): void {
  points.forEach((point, index) => {
    const next = points[index + 1];
    if (index > 0 && next) context.arcTo(point.x, point.y, next.x, next.y, CORNER);
    else context.lineTo(point.x, point.y);
  });
}

/** A short line that ends in a ring says that a link goes on elsewhere. */
function traceStub(context: CanvasRenderingContext2D, { x, y }: Point, direction: 1 | -1): void {
  const radius = 2.2;
  const centre = y + direction * STUB;
  context.moveTo(x, y);
  context.lineTo(x, centre - direction * radius);
  context.moveTo(x + radius, centre);
  context.arc(x, centre, radius, 0, 2 * Math.PI);
}
