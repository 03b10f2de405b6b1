/** Draws the links between nodes. */
import type { Point } from '../layout/geometry';
import type { Route } from '../layout/place';

const ARROW = { length: 6, halfWidth: 3.2 };
const STUB = 11;
const CORNER = 5;

export function paintRoute(
  context: CanvasRenderingContext2D,
  { link, style, points }: Route,
  colour: string,
  lit: boolean,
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
  context.stroke();
  context.setLineDash([]);
  if (arrives) {
    context.beginPath();
    context.moveTo(end.x, end.y);
    context.lineTo(end.x - ARROW.halfWidth, end.y - ARROW.length);
    context.lineTo(end.x + ARROW.halfWidth, end.y - ARROW.length);
    context.fill();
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
