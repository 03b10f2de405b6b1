/** Lays out the open groups from the inside out, and joins them into one picture. */
import { descendants, type Item } from '../graph/item';
import type { Tree } from '../graph/tree';
import { linksByGroup } from '../graph/wiring';
import { pacer } from '../pause';
import { type Caption, captionOf, type Extras, type Measure } from './caption';
import { readCentres, toDot } from './dot';
import { boundsOf, clamp, overlaps, type Point, type Rect, type Size } from './geometry';
import { type Placement, placeGroup, type Route } from './place';
import { planGroup, type Shape, spacingFor } from './plan';
import { roomInColumn } from './room';
import { squeeze } from './squeeze';

export type PlacedRoute = Route & { bounds: Rect };

/** What lies directly in an open group, or at the top. */
export interface Level {
  inner: Box[];
  routes: PlacedRoute[];
}

export interface Box extends Rect, Level {
  item: Item;
  open: boolean;
  caption: Caption;
}

export interface Scene extends Size {
  /** In program order, so a group comes before what it holds. */
  boxes: Map<Item, Box>;
  routes: PlacedRoute[];
  top: Level;
}

export interface LayoutContext {
  /** The width that rows wrap to. */
  width: number;
  measure: Measure;
  /** Runs `dot` and gives its `plain` output. */
  graphviz: (dot: string) => Promise<string>;
  extrasOf?: (item: Item) => Extras;
}

const NODE_WIDTH = { least: 120, most: 330 };

export async function buildScene(
  tree: Tree,
  open: ReadonlySet<Item>,
  { width, measure, graphviz, extrasOf }: LayoutContext,
): Promise<Scene> {
  const pause = pacer();
  const spacing = spacingFor(width);
  const links = await linksByGroup(tree, open, pause);
  const shown = [...descendants(tree.root, (item) => open.has(item))];
  const groups = [tree.root, ...shown.filter((item) => open.has(item))];
  const room = spacing.narrow ? await roomInColumn(groups, links, width, pause) : undefined;

  const captions = new Map<Item, Caption>();
  const placements = new Map<Item, Placement>();
  const caption = (item: Item): Caption => {
    const most = clamp(room?.of.get(item) ?? Infinity, NODE_WIDTH.least, NODE_WIDTH.most);
    const made = captionOf(item, open.has(item), most, measure, extrasOf?.(item));
    captions.set(item, made);
    return made;
  };
  for (const group of groups.toReversed()) {
    await pause();
    const shapes = new Map<Item, Shape>(
      group.children.map((child) => [child, placements.get(child) ?? caption(child)]),
    );
    const rowWidth =
      room?.inside.get(group) ??
      Math.max(width - 2 * spacing.padding * (group.depth + 1), width / 2);
    const plan = planGroup(shapes, links.get(group) ?? [], rowWidth, spacing);
    const centres = squeeze(plan, readCentres(plan, await graphviz(toDot(plan))), rowWidth);
    placements.set(group, placeGroup(plan, centres, group.parent ? caption(group) : NO_SIZE));
  }

  const top: Level = { inner: [], routes: [] };
  const boxes = new Map<Item, Box>();
  for (const item of shown) {
    const paused = pause();
    if (paused) await paused;
    const parent = item.parent ?? tree.root;
    const own = captions.get(item) ?? caption(item);
    const { width, height } = placements.get(item) ?? own;
    const around = boxes.get(parent);
    const { x, y } = offset(placements.get(parent)?.corners.get(item) ?? ORIGIN, around ?? ORIGIN);
    const isOpen = open.has(item);
    const box = { x, y, width, height, item, open: isOpen, caption: own, inner: [], routes: [] };
    boxes.set(item, box);
    (around ?? top).inner.push(box);
  }
  const routes: PlacedRoute[] = [];
  for (const [group, placement] of placements) {
    await pause();
    const box = boxes.get(group);
    for (const route of placement.routes) {
      const points = route.points.map((point) => offset(point, box ?? ORIGIN));
      const placed = { ...route, points, bounds: boundsOf(points) };
      routes.push(placed);
      (box ?? top).routes.push(placed);
    }
  }
  const whole = placements.get(tree.root) ?? NO_SIZE;
  return { boxes, routes, top, width: whole.width, height: whole.height };
}

/** The part of a box that stands for its item: all of it, or an open group's header. */
export function handleOf(box: Box): Rect {
  const { x, y, width } = box;
  return { x, y, width, height: box.caption.height };
}

/** The boxes that meet an area, outer ones first. Only the groups that `enter` accepts are entered. */
export function boxesIn(
  scene: Scene,
  area: Rect,
  enter: (box: Box) => boolean = () => true,
): Box[] {
  const found: Box[] = [];
  const stack = scene.top.inner.toReversed();
  for (let box = stack.pop(); box; box = stack.pop()) {
    if (!overlaps(box, area)) continue;
    found.push(box);
    if (box.open && enter(box)) stack.push(...box.inner.toReversed());
  }
  return found;
}

/** The innermost box whose handle is at a point. */
export function boxAt(scene: Scene, point: Point): Box | undefined {
  const spot = { ...point, ...NO_SIZE };
  return boxesIn(scene, spot).findLast((box) => overlaps(handleOf(box), spot));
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
