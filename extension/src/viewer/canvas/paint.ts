/** Paints the part of a scene that is in view. */
import type { Item } from '../graph/item';
import type { Link } from '../graph/wiring';
import { clamp, grow, overlaps, type Rect, type Size } from '../layout/geometry';
import type { Scene } from '../layout/scene';
import type { Role } from './highlight';
import { BoxPainter } from './paint-boxes';
import { paintRoute, paintRouteLabels } from './paint-routes';
import type { Theme } from './theme';
import type { View } from './view';

export interface Frame {
  scene: Scene;
  view: View;
  size: Size;
  theme: Theme;
  roles: Map<Item | Link, Role>;
  showsGradients: boolean;
}

const MIN_TEXT_SCALE = 0.3;
/** Halos, stubs and arrowheads reach a little outside their boxes. */
const OVERHANG = 16;

export function paint(context: CanvasRenderingContext2D, frame: Frame): void {
  const { scene, view, size, theme, roles, showsGradients } = frame;
  resetCanvas(context, size);
  const inView = {
    x: -view.x / view.k,
    y: -view.y / view.k,
    width: size.width / view.k,
    height: size.height / view.k,
  };
  const area = grow(inView, OVERHANG);
  const boxes = [...scene.boxes.values()].filter((box) => overlaps(box, area));
  const routes = scene.routes.filter((route) => overlaps(route.bounds, area));
  const withText = view.k >= MIN_TEXT_SCALE;
  const painter = new BoxPainter(context, theme, withText, showsGradients);
  const lit = routes.filter(({ link }) => roles.has(link));
  const stops = ({ wires }: Link) => showsGradients && wires.every((wire) => wire.stopsGradient);

  context.save();
  context.transform(view.k, 0, 0, view.k, view.x, view.y);
  for (const box of boxes) if (box.open) painter.frame(box, roles.get(box.item));
  for (const route of routes) {
    if (!roles.has(route.link))
      paintRoute(context, route, theme.colours.edge, false, stops(route.link));
  }
  for (const route of lit)
    paintRoute(context, route, theme.colours.selected, true, stops(route.link));
  for (const box of boxes) {
    if (box.open) painter.header(box);
    else painter.node(box, roles.get(box.item));
  }
  if (withText) paintRouteLabels(context, lit, theme);
  context.restore();
  paintScrollMarks(context, frame, inView);
}

/** Clears the canvas, and gives it one pixel for each pixel of the screen. */
function resetCanvas(context: CanvasRenderingContext2D, size: Size): void {
  const { canvas } = context;
  const width = Math.round(size.width * devicePixelRatio);
  const height = Math.round(size.height * devicePixelRatio);
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  context.clearRect(0, 0, size.width + 1, size.height + 1);
}

/** Thin bars at the edges show that the graph goes on, and which part of it this is. */
function paintScrollMarks(context: CanvasRenderingContext2D, frame: Frame, inView: Rect): void {
  const { scene, size, theme } = frame;
  const thumb = (start: number, length: number, total: number, track: number) => {
    const [from, to] = [clamp(start / total, 0, 0.97), clamp((start + length) / total, 0.03, 1)];
    return (1 - to + from) * total > OVERHANG ? [from * track, (to - from) * track] : [];
  };
  const [y, height] = thumb(inView.y, inView.height, scene.height, size.height);
  const [x, width] = thumb(inView.x, inView.width, scene.width, size.width);
  context.beginPath();
  if (y !== undefined && height) context.roundRect(size.width - 5, y, 3, height, 2);
  if (x !== undefined && width) context.roundRect(x, size.height - 5, width, 3, 2);
  context.fillStyle = theme.colours.edge;
  context.fill();
}
