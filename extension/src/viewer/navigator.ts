/** Lays the graph out, and decides where the camera goes and how tall the viewer is. */
import type { Stage } from './canvas/stage';
import {
  anchoredView,
  centredView,
  fitView,
  READABLE_SCALE,
  readableView,
  viewFilling,
  viewShowing,
} from './canvas/view';
import type { Exploration } from './exploration';
import type { Item } from './graph/item';
import { connectGraphviz } from './layout/engine';
import { clamp, type Rect } from './layout/geometry';
import { spacingFor } from './layout/plan';
import { type Box, boxAt, boxFor, buildScene, type Scene } from './layout/scene';

/** Moves the camera once a new scene is ready. */
export type Aim = (scene: Scene, previous: Scene | undefined) => void;

export interface NavigatorHost {
  /** Holds the stage and the panels beside it. */
  body: HTMLElement;
  /** Whether the body is as tall as its host, and not as its graph. */
  fills: boolean;
  /** Of an answer, which shares the screen with the graph. */
  heightAbove: () => number;
  selected: () => Item | undefined;
  /** Puts a scene on the stage. */
  show: (scene: Scene) => void;
  /** Counts as work in progress until the promise settles. */
  track: (work: Promise<void>) => void;
}

const HEIGHT = { least: 120, withPanels: 380, most: 680, ofWindow: 0.72 };
/** Rows wrap again only when the viewer's width changes by these factors. */
const REFLOW_RATIO = { wide: 1.4, narrow: 1.08 };
/** A wide viewer lays out for the room that its panels will leave. */
const PANELS = { width: 290, from: 700 };

export class Navigator {
  private readonly graphviz;
  private layoutWidth = 0;
  private layouts = 0;
  private bodyWidth = 0;
  private stageWidth = 0;
  private stageHeight = 0;
  /** The aim of the layout in progress. */
  private pending: Aim | undefined;

  constructor(
    private readonly exploration: Exploration,
    private readonly stage: Stage,
    private readonly host: NavigatorHost,
    private readonly lifetime: AbortSignal,
  ) {
    this.graphviz = connectGraphviz(lifetime);
    const observer = new ResizeObserver(() => {
      this.onResize();
    });
    observer.observe(stage.node);
    lifetime.addEventListener('abort', () => {
      observer.disconnect();
    });
  }

  /** The first layout waits for a width, as an output is often built before it is on the page. */
  layOut(aim: Aim): void {
    if (this.layoutWidth > 0) this.host.track(this.build(this.stage.scene ? aim : this.atStart));
  }

  fit(): void {
    const { scene, camera, size } = this.stage;
    if (scene) camera.view = fitView(scene, size);
  }

  /** Brings the selection into view: to the middle, or by as little as it takes. */
  revealSelection(centred: boolean): void {
    const { scene, camera } = this.stage;
    if (this.pending && centred) this.pending = this.atSelection;
    const box = scene && boxFor(scene, this.host.selected());
    if (!box) return;
    const { size } = this.stage;
    const isNarrower = size.width < this.stageWidth;
    const view = isNarrower ? viewFilling(camera.view, size, scene) : camera.view;
    camera.view = centred
      ? centredView(camera.view, size, scene, headOf(box))
      : viewShowing(view, size, headOf(box));
    this.stageWidth = size.width;
  }

  /** Under a cell, the viewer is as tall as its graph, within bounds. It never shrinks unasked. */
  growToHold(scene: Scene, hasPanels: boolean): void {
    const { body, fills } = this.host;
    if (fills) return;
    const room = innerHeight * HEIGHT.ofWindow - this.host.heightAbove();
    const most = clamp(room, HEIGHT.withPanels, HEIGHT.most);
    // A graph just over the limit gets the few pixels that let it fit.
    const needed = scene.height * READABLE_SCALE + 1;
    const limit = needed <= most * 1.1 ? Math.max(most, needed) : most;
    const least = hasPanels ? HEIGHT.withPanels : HEIGHT.least;
    const wanted = Math.ceil(clamp(scene.height, least, limit));
    if (wanted > body.clientHeight) body.style.height = `${wanted}px`;
  }

  readonly atStart: Aim = (scene) => {
    const highest = scene.top.inner.reduce((a, b) => (b.y < a.y ? b : a));
    const box = boxFor(scene, this.host.selected() ?? this.exploration.tree.failing) ?? highest;
    this.stage.camera.view = readableView(scene, this.stage.size, headOf(box));
  };

  readonly atSelection: Aim = (scene) => {
    const box = boxFor(scene, this.host.selected());
    const { camera, size } = this.stage;
    if (box) camera.view = centredView(camera.view, size, scene, headOf(box));
  };

  /** Keeps a group's header under the pointer, unless that leaves its contents out of sight. */
  anchoredOn(group: Item): Aim {
    return (scene, previous) => {
      const { camera, size } = this.stage;
      const [before, after] = [previous?.boxes.get(group), scene.boxes.get(group)];
      if (!before || !after) return;
      const view = anchoredView(camera.view, before, after);
      const top = { ...after, height: Math.min(after.height, size.height / view.k / 3) };
      camera.view = after.open && !before.open ? viewShowing(view, size, top) : view;
    };
  }

  /** Keeps in place the selection, or else what is in the middle. */
  readonly inPlace: Aim = (scene, previous) => {
    if (!previous) return;
    const { camera, size } = this.stage;
    const { x, y, k } = camera.view;
    const middle = { x: (size.width / 2 - x) / k, y: (size.height / 2 - y) / k };
    const before = boxFor(previous, this.host.selected()) ?? boxAt(previous, middle);
    const after = before && scene.boxes.get(before.item);
    // At the top of the graph, the top is what stays.
    const moved = after && y < 0 ? anchoredView(camera.view, before, after) : camera.view;
    const centred = { ...moved, x: x + ((previous.width - scene.width) * k) / 2 };
    camera.view = viewFilling(centred, size, scene);
  };

  private onResize(): void {
    const { stage } = this;
    const width = this.host.body.clientWidth;
    if (width === 0) return;
    const ratio = spacingFor(width).narrow ? REFLOW_RATIO.narrow : REFLOW_RATIO.wide;
    const stageWidth = stage.size.width;
    if (Math.max(width / this.layoutWidth, this.layoutWidth / width) > ratio) {
      this.layoutWidth = width;
      this.layOut(this.atStart);
    } else if (width !== this.bodyWidth) {
      stage.camera.panBy((width - this.bodyWidth) / 2, 0);
    } else if (stage.scene && stageWidth < this.stageWidth) {
      stage.camera.view = viewFilling(stage.camera.view, stage.size, stage.scene);
    }
    if (stage.size.height < this.stageHeight) this.keepSelectionInView();
    [this.bodyWidth, this.stageWidth, this.stageHeight] = [width, stageWidth, stage.size.height];
    stage.paintNow();
  }

  /** For when a panel has taken some of the stage's height. */
  private keepSelectionInView(): void {
    const { scene, camera, size } = this.stage;
    const box = scene && boxFor(scene, this.host.selected());
    if (!box) return;
    const top = camera.view.y + box.y * camera.view.k;
    if (top < 0 || top >= this.stageHeight) return;
    camera.view = { ...camera.view, y: viewShowing(camera.view, size, headOf(box)).y };
  }

  private async build(aim: Aim): Promise<void> {
    const layout = ++this.layouts;
    const outdated = () => layout !== this.layouts || this.lifetime.aborted;
    const { tree, open, extrasOf } = this.exploration;
    this.pending = aim;
    try {
      const scene = await buildScene(tree, new Set(open), {
        width: Math.max(this.layoutWidth - PANELS.width, Math.min(this.layoutWidth, PANELS.from)),
        measure: this.stage.look.measure,
        graphviz: (dot) =>
          outdated() ? Promise.reject(new Error('outdated')) : this.graphviz(dot),
        extrasOf,
      });
      if (outdated()) return;
      const previous = this.stage.scene;
      this.host.show(scene);
      this.pending(scene, previous);
      this.pending = undefined;
      this.stage.paintNow();
    } catch (error) {
      if (!outdated()) throw error;
    }
  }
}

/** A node, or the title of an open group. */
function headOf({ x, y, caption }: Box): Rect {
  return { x, y, width: caption.width, height: caption.height };
}
