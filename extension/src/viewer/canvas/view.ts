/** Chooses what part of a scene is on screen. */
import { clamp, type Point, type Rect, type Size } from '../layout/geometry';

/** A scene's point `p` is drawn at `p * k + (x, y)`. */
export interface View extends Point {
  k: number;
}

export const MIN_SCALE = 0.02;
export const MAX_SCALE = 4;
/** The smallest scale at which a node's text is comfortable to read. */
export const READABLE_SCALE = 0.85;
const MARGIN = 12;

export function fitView(scene: Size, size: Size): View {
  const k = Math.min(size.width / scene.width, size.height / scene.height, 1);
  return { k, x: (size.width - scene.width * k) / 2, y: (size.height - scene.height * k) / 2 };
}

/** The whole scene if it is readable so; else a readable part, as near `focus` as its edges allow. */
export function readableView(scene: Size, size: Size, focus: Rect): View {
  const fit = fitView(scene, size);
  if (fit.k >= READABLE_SCALE) return { ...fit, y: 0 };
  const k = clamp(size.width / scene.width, READABLE_SCALE, 1);
  return viewAround(centreOf(focus), k, size, scene);
}

/** Puts `target` in the middle at a readable scale, as far as the scene's edges allow. */
export function centredView(view: View, size: Size, scene: Size, target: Rect): View {
  const k = view.k >= READABLE_SCALE ? view.k : clamp(size.width / scene.width, READABLE_SCALE, 1);
  return viewAround(centreOf(target), k, size, scene);
}

export function viewAround(centre: Point, k: number, size: Size, scene: Size): View {
  const along = (extent: number, room: number, middle: number) =>
    extent * k <= room
      ? (room - extent * k) / 2
      : clamp(room / 2 - middle * k, room - extent * k, 0);
  return {
    k,
    x: along(scene.width, size.width, centre.x),
    y: Math.min(along(scene.height, size.height, centre.y), 0),
  };
}

export function areaInView({ x, y, k }: View, size: Size): Rect {
  return { x: -x / k, y: -y / k, width: size.width / k, height: size.height / k };
}

function centreOf({ x, y, width, height }: Rect): Point {
  return { x: x + width / 2, y: y + height / 2 };
}

/** Moves as little as it takes to show `target`, or its top left part if it is too big. */
export function viewShowing(view: View, size: Size, target: Rect): View {
  const { k } = view;
  const along = (offset: number, start: number, extent: number, room: number) =>
    Math.max(Math.min(offset, room - MARGIN - (start + extent) * k), MARGIN - start * k);
  return {
    k,
    x: along(view.x, target.x, target.width, size.width),
    y: along(view.y, target.y, target.height, size.height),
  };
}

/** Slides sideways to trade empty space on one side for a part cut off on the other. */
export function viewFilling(view: View, size: Size, scene: Size): View {
  const spare = size.width - scene.width * view.k;
  return { ...view, x: clamp(view.x, Math.min(spare, 0), Math.max(spare, 0)) };
}

/** Scrolls by `distance`, but no further out than the scene's edges. */
export function scrolledView(view: View, size: Size, scene: Size, distance: Point): View {
  const along = (offset: number, by: number, spare: number) =>
    clamp(offset - by, Math.min(offset, spare), Math.max(offset, 0));
  return {
    k: view.k,
    x: along(view.x, distance.x, size.width - scene.width * view.k),
    y: along(view.y, distance.y, size.height - scene.height * view.k),
  };
}

/** Keeps on the same spot of the screen a point that a new layout has moved. */
export function anchoredView({ x, y, k }: View, before: Point, after: Point): View {
  return { k, x: x + (before.x - after.x) * k, y: y + (before.y - after.y) * k };
}
