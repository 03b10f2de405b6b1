/** Paints the part of a scene that is in view, with as much detail as its scale can show. */
import type { Item } from '../graph/item';
import type { Link } from '../graph/wiring';
import type { Measure } from '../layout/caption';
import { clamp, grow, overlaps, type Rect, type Size } from '../layout/geometry';
import { type Box, boxesIn, type Scene } from '../layout/scene';
import type { Heat } from './heat';
import type { Role } from './highlight';
import { BoxPainter } from './paint-boxes';
import { paintRoute, paintRouteLabels } from './paint-routes';
import type { Pen } from './pen';
import type { Theme } from './theme';

export interface Picture {
  scene: Scene;
  theme: Theme;
  measure: Measure;
  roles: Map<Item | Link, Role>;
  /** The boxes that match the search, or hide a match. */
  hits: ReadonlySet<Item>;
  heat: Heat | undefined;
  showsGradients: boolean;
}

const MIN_TEXT_SCALE = 0.3;
/** Below this, boxes are plain blocks and links are left out. */
const MIN_SHAPE_SCALE = 0.12;
/** An open group of fewer pixels is drawn as one block. */
const MIN_GROUP_HEIGHT = 24;
/** Halos, stubs and arrowheads reach a little outside their boxes. */
const OVERHANG = 16;

export function paintScene(pen: Pen, picture: Picture, inView: Rect, scale: number): void {
  const { scene, theme, roles, showsGradients } = picture;
  if (scale < MIN_SHAPE_SCALE) {
    paintBlocks(pen, picture, inView, { width: scale, height: scale });
    return;
  }
  const area = grow(inView, OVERHANG);
  const boxes = boxesIn(scene, area);
  const routes = [scene.top, ...boxes].flatMap((level) =>
    level.routes.filter((route) => overlaps(route.bounds, area)),
  );
  const withText = scale >= MIN_TEXT_SCALE;
  const painter = new BoxPainter(pen, picture, withText);
  const lit = routes.filter(({ link }) => roles.has(link));
  const stops = ({ wires }: Link) => showsGradients && wires.every((wire) => wire.stopsGradient);

  for (const box of boxes) if (box.open) painter.frame(box, area);
  for (const route of routes) {
    if (!roles.has(route.link))
      paintRoute(pen, route, theme.colours.edge, false, stops(route.link));
  }
  for (const route of lit) paintRoute(pen, route, theme.colours.selected, true, stops(route.link));
  for (const box of boxes) {
    if (box.open) painter.header(box);
    else painter.node(box);
  }
  const right = Math.max(picture.scene.width, area.x + area.width);
  if (withText) paintRouteLabels(pen, lit, theme, picture.measure, right);
}

/** From afar, and in the minimap. No block is thinner than a pixel, so none vanishes. */
export function paintBlocks(pen: Pen, picture: Picture, area: Rect, scale: Size): void {
  const painter = new BoxPainter(pen, picture, false);
  const isEntered = (box: Box) => box.open && box.height * scale.height >= MIN_GROUP_HEIGHT;
  const pixel = { width: 1 / scale.width, height: 1 / scale.height };
  for (const box of boxesIn(picture.scene, area, isEntered)) {
    painter.block(box, isEntered(box), pixel);
  }
}

/** Thin bars at the edges show that the graph goes on, and which part of it this is. */
export function paintScrollMarks(pen: Pen, picture: Picture, inView: Rect, size: Size): void {
  const { scene, theme } = picture;
  const thumb = (start: number, length: number, total: number, track: number) => {
    const [from, to] = [clamp(start / total, 0, 0.97), clamp((start + length) / total, 0.03, 1)];
    const extent = Math.max(to - from, 0.03);
    return (1 - to + from) * total > OVERHANG ? [from * track, extent * track] : [];
  };
  const [y, height] = thumb(inView.y, inView.height, scene.height, size.height);
  const [x, width] = thumb(inView.x, inView.width, scene.width, size.width);
  const ink = { fill: theme.colours.edge, opacity: 0.7 };
  if (y !== undefined && height) pen.rect({ x: size.width - 4, y, width: 3, height }, 2, ink);
  if (x !== undefined && width) pen.rect({ x, y: size.height - 4, width, height: 3 }, 2, ink);
}
