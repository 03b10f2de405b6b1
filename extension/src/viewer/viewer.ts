/** One interactive graph: which groups are open, what is selected, and where the camera goes. */
import { Stage } from './canvas/stage';
import {
  anchoredView,
  centredView,
  fitView,
  READABLE_SCALE,
  readableView,
  viewFilling,
  viewShowing,
} from './canvas/view';
import { element, setAttributes } from './dom';
import { ancestors, type Item } from './graph/item';
import { type SelectedNode, selectedNodeOf } from './graph/selected';
import { buildTree, type Tree, wrappersUnder } from './graph/tree';
import { bindKeys, bindPointer, type Controls } from './input';
import { connectGraphviz } from './layout/engine';
import { clamp } from './layout/geometry';
import { boxFor, buildScene, type Scene } from './layout/scene';
import type { ViewModel } from './model';
import { gradientToggle, legendOf, notices, titleBar } from './panels/bars';
import { detailsOf } from './panels/details';
import { type AskKernel, primitivesOf } from './panels/primitives';
import { onSelection, selectedNode, selectNode } from './selection';

export interface ViewerOptions {
  /** Fill the host and take the wheel, as in a panel, instead of growing with the graph. */
  fill?: boolean;
  /** Hears of each selection; null also stands for a chunk, which the kernel does not know. */
  onSelect?: (nodeId: number | null, node: SelectedNode | null) => void;
  /** Fetches a statement's primitives, where there may be a kernel. */
  ask?: AskKernel;
}

/** Moves the camera once a new scene is ready. */
type Aim = (scene: Scene, previous: Scene | undefined) => void;

const ZOOM_STEP = 1.3;
const HEIGHT = { least: 120, withDetails: 340, most: 680, ofWindow: 0.72 };
/** Rows wrap again only when the viewer's width changes by this factor. */
const REFLOW_RATIO = 1.4;

export class Viewer {
  private readonly tree: Tree;
  private readonly stage: Stage;
  private readonly graphviz;
  private readonly body: HTMLElement;
  private readonly details = element('div', 'gi-details');
  private readonly legend = element('div', 'gi-legend');
  private readonly gradientToggle: HTMLElement;
  private open: Set<Item>;
  private selected: Item | undefined;
  private layoutWidth = 0;
  private layouts = 0;
  private bodyWidth = 0;

  constructor(
    private readonly root: HTMLElement,
    private readonly model: ViewModel,
    private readonly options: ViewerOptions,
    private readonly lifetime: AbortSignal,
    private readonly onFailure: (error: unknown) => void,
  ) {
    this.tree = buildTree(model);
    this.open = new Set(this.tree.opening);
    this.graphviz = connectGraphviz(lifetime);
    this.stage = new Stage(model.name, options.fill ?? false, lifetime);
    setAttributes(this.details, { role: 'region', 'aria-label': 'Details', hidden: '' });
    this.body = element('div', 'gi-body', this.stage.node, this.details);

    const controls = this.controls();
    this.gradientToggle = gradientToggle(controls);
    const bar = titleBar(model, controls, this.gradientToggle);
    root.append(bar, ...notices(model, this.tree, controls.select), this.body, this.legend);
    bindPointer(this.body, this.stage, controls, lifetime);
    bindKeys(this.stage, controls, lifetime);

    this.applySelection(selectedNode(model.id));
    onSelection((traceId, nodeId) => {
      if (traceId === model.id) this.applySelection(nodeId);
    }, lifetime);
    const observer = new ResizeObserver(() => {
      this.onResize();
    });
    observer.observe(this.stage.node);
    lifetime.addEventListener('abort', () => {
      observer.disconnect();
    });
  }

  reveal(nodeId: number | null): void {
    this.select(nodeId);
    const { scene, camera, size } = this.stage;
    const box = this.selected && scene?.boxes.get(this.selected);
    if (scene && box)
      camera.view = centredView(camera.view, size, scene, { ...box, ...box.caption });
  }

  /** Selects a node in every viewer of this trace. An unknown id selects nothing. */
  private select(nodeId: number | null): void {
    const known = nodeId !== null && this.tree.byId.has(nodeId) ? nodeId : null;
    if (known === selectedNode(this.model.id)) this.applySelection(known);
    else selectNode(this.model.id, known);
  }

  private controls(): Controls {
    const { camera } = this.stage;
    return {
      selected: () => this.selected,
      select: (item) => {
        this.select(item?.id ?? null);
      },
      toggle: this.toggle.bind(this),
      zoomIn: camera.zoomBy.bind(camera, ZOOM_STEP),
      zoomOut: camera.zoomBy.bind(camera, 1 / ZOOM_STEP),
      fit: () => {
        if (this.stage.scene) camera.view = fitView(this.stage.scene, this.stage.size);
      },
      gradients: () => {
        const { stage } = this;
        stage.showsGradients = !stage.showsGradients;
        this.gradientToggle.ariaPressed = String(stage.showsGradients);
        if (stage.scene)
          this.legend.replaceChildren(...legendOf(stage.scene, stage.showsGradients));
        stage.paintNow();
      },
      reset: () => {
        this.select(null);
        this.open = new Set(this.tree.opening);
        this.body.style.height = '';
        void this.layOut(this.aimAtStart);
      },
    };
  }

  /** The first layout waits for this, as an output is often built before it is on the page. */
  private onResize(): void {
    const width = this.body.clientWidth;
    if (width === 0) return;
    if (Math.max(width / this.layoutWidth, this.layoutWidth / width) > REFLOW_RATIO) {
      this.layoutWidth = width;
      void this.layOut(this.aimAtStart);
    } else if (width !== this.bodyWidth) {
      this.stage.camera.panBy((width - this.bodyWidth) / 2, 0);
    }
    this.bodyWidth = width;
    this.stage.paintNow();
  }

  private applySelection(nodeId: number | null): void {
    const item = nodeId === null ? undefined : this.tree.byId.get(nodeId);
    const detailsOpened = !this.selected;
    this.selected = item;
    const select = (next: Item | undefined) => {
      this.select(next?.id ?? null);
      this.stage.outline.node.focus({ preventScroll: true });
    };
    const primitives = item && primitivesOf(item, this.model.id, this.options.ask);
    this.details.replaceChildren(
      ...(item ? detailsOf(item, this.model, this.tree, select, primitives) : []),
    );
    this.details.hidden = !item;
    this.details.scrollTop = 0;
    const told = item && item.kind !== 'chunk' ? selectedNodeOf(item) : null;
    this.options.onSelect?.(told?.id ?? null, told);

    const closed = item ? ancestors(item).filter((group) => !this.open.has(group)) : [];
    for (const group of closed) this.open.add(group);
    const { scene } = this.stage;
    if (this.layoutWidth > 0 && closed.length > 0) {
      void this.layOut(this.aimAtStart);
    } else if (scene) {
      this.stage.show(scene, item);
      this.growToHold(scene);
      this.revealSelection(scene, detailsOpened);
    }
  }

  private toggle(group: Item): void {
    if (!this.open.delete(group)) {
      for (const item of [group, ...wrappersUnder(group)]) this.open.add(item);
    }
    void this.layOut((scene, previous) => {
      const { camera, size } = this.stage;
      const [before, after] = [previous?.boxes.get(group), scene.boxes.get(group)];
      if (!before || !after) return;
      const view = anchoredView(camera.view, before, after);
      // The header stays under the pointer, unless that would leave the contents out of sight.
      const top = { ...after, height: Math.min(after.height, size.height / view.k / 3) };
      camera.view = after.open ? viewShowing(view, size, top) : view;
    });
  }

  private readonly aimAtStart: Aim = (scene) => {
    const highest = [...scene.boxes.values()].reduce((a, b) => (b.y < a.y ? b : a));
    const box = boxFor(scene, this.selected ?? this.tree.failing) ?? highest;
    const focus = { ...box, ...box.caption };
    this.stage.camera.view = readableView(scene, this.stage.size, focus);
  };

  private revealSelection(scene: Scene, detailsOpened: boolean): void {
    const box = boxFor(scene, this.selected);
    const { camera, size } = this.stage;
    if (!box) return;
    const view = detailsOpened ? viewFilling(camera.view, size, scene) : camera.view;
    camera.view = viewShowing(view, size, { ...box, ...box.caption });
  }

  /** Under a cell, the viewer is as tall as its graph, within bounds. It never shrinks unasked. */
  private growToHold(scene: Scene): void {
    if (this.options.fill) return;
    const most = clamp(innerHeight * HEIGHT.ofWindow, HEIGHT.withDetails, HEIGHT.most);
    const least = this.selected ? HEIGHT.withDetails : HEIGHT.least;
    // A graph just over the limit gets the few pixels that let it fit.
    const needed = scene.height * READABLE_SCALE + 1;
    const limit = needed <= most * 1.1 ? Math.max(most, needed) : most;
    const wanted = Math.ceil(clamp(scene.height, least, limit));
    if (wanted > this.body.clientHeight) this.body.style.height = `${wanted}px`;
  }

  private async layOut(aim: Aim): Promise<void> {
    const layout = ++this.layouts;
    const outdated = () => layout !== this.layouts || this.lifetime.aborted;
    this.root.ariaBusy = 'true';
    try {
      const scene = await buildScene(this.tree, new Set(this.open), {
        width: this.layoutWidth,
        measure: this.stage.measure,
        graphviz: (dot) =>
          outdated() ? Promise.reject(new Error('outdated')) : this.graphviz(dot),
      });
      if (outdated()) return;
      const previous = this.stage.scene;
      this.legend.replaceChildren(...legendOf(scene, this.stage.showsGradients));
      this.growToHold(scene);
      this.stage.show(scene, this.selected);
      aim(scene, previous);
      this.stage.paintNow();
      this.root.dataset.visibleNodes = String(scene.boxes.size);
      this.root.ariaBusy = 'false';
    } catch (error) {
      if (!outdated()) this.onFailure(error);
    }
  }
}
