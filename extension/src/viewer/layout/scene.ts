/** Lays out the open groups from the inside out, and joins them into one flat picture. */
import { descendants, type Item } from '../graph/item';
import type { Tree } from '../graph/tree';
import { linksByGroup } from '../graph/wiring';
import { type Caption, captionOf, type Measure } from './caption';
import { readCentres, toDot } from './dot';
import { boundsOf, clamp, overlaps, type Point, type Rect, type Size } from './geometry';
import { PADDING, type Placement, placeGroup, type Route } from './place';
import { planGroup, type Shape } from './plan';
import { squeeze } from './squeeze';

export interface Box extends Rect {
  item: Item;
  open: boolean;
  caption: Caption;
}

export interface Scene extends Size {
  /** In program order, so a group comes before what it holds. */
  boxes: Map<Item, Box>;
  routes: (Route & { bounds: Rect })[];
}

export interface LayoutContext {
  /** The width that rows wrap to. */
  width: number;
  measure: Measure;
  /** Runs `dot` and gives its `plain` output. */
  graphviz: (dot: string) => Promise<string>;
}

const NODE_WIDTH = { least: 180, most: 330 };
const NARROW = 420;

export async function buildScene(
  tree: Tree,
  open: ReadonlySet<Item>,
  { width, measure, graphviz }: LayoutContext,
): Promise<Scene> {
  const nodeWidth = clamp(width - 60, NODE_WIDTH.least, NODE_WIDTH.most);

  const links = linksByGroup(tree, open);
  const shown = [...descendants(tree.root, (item) => open.has(item))];
  const captions = new Map(
    shown.map((item) => [item, captionOf(item, open.has(item), nodeWidth, measure)]),
  );

  const placements = new Map<Item, Placement>();
  const shapeOf = (item: Item): Shape => placements.get(item) ?? captions.get(item) ?? NO_SIZE;
  for (const group of [tree.root, ...shown.filter((item) => open.has(item))].reverse()) {
    const shapes = new Map(group.children.map((child) => [child, shapeOf(child)]));
    const rowWidth = Math.max(width - 2 * PADDING * (group.depth + 1), width / 2);
    const plan = planGroup(shapes, links.get(group) ?? [], { rowWidth, narrow: width < NARROW });
    const centres = squeeze(plan.rows, readCentres(plan, await graphviz(toDot(plan))), rowWidth);
    placements.set(group, placeGroup(plan, centres, captions.get(group) ?? NO_SIZE));
  }

  const boxes = new Map<Item, Box>();
  for (const [item, caption] of captions) {
    const parent = item.parent ?? tree.root;
    const corner = placements.get(parent)?.corners.get(item) ?? ORIGIN;
    const { width, height } = shapeOf(item);
    const at = offset(corner, boxes.get(parent) ?? ORIGIN);
    boxes.set(item, { ...at, width, height, item, open: open.has(item), caption });
  }
  const routes = [...placements].flatMap(([group, placement]) =>
    placement.routes.map((route) => {
      const points = route.points.map((point) => offset(point, boxes.get(group) ?? ORIGIN));
      return { ...route, points, bounds: boundsOf(points) };
    }),
  );
  const whole = shapeOf(tree.root);
  return { boxes, routes, width: whole.width, height: whole.height };
}

/** The part of a box that stands for its item: all of it, or an open group's header. */
export function handleOf(box: Box): Rect {
  const { x, y, width } = box;
  return { x, y, width, height: box.caption.height };
}

/** The innermost box whose handle is at a point. */
export function boxAt(scene: Scene, point: Point): Box | undefined {
  const spot = { ...point, ...NO_SIZE };
  return [...scene.boxes.values()].findLast((box) => overlaps(handleOf(box), spot));
}

/** The box of an item, or of the closed group that hides it. */
export function boxFor(scene: Scene, item: Item | undefined): Box | undefined {
  for (let shown = item; shown; shown = shown.parent ?? undefined) {
    const box = scene.boxes.get(shown);
    if (box) return box;
  }
  return undefined;
}

const ORIGIN = { x: 0, y: 0 };
const NO_SIZE = { width: 0, height: 0 };

function offset(point: Point, by: Point): Point {
  return { x: point.x + by.x, y: point.y + by.y };
}
