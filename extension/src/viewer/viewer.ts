/** One interactive graph: joins its state, its picture and its panels. */
import type { Inquiry } from './answers/inquiry';
import { download } from './canvas/download';
import { heatOf } from './canvas/heat';
import { Stage } from './canvas/stage';
import type { Controls } from './controls';
import { element, setAttributes } from './dom';
import { Exploration, MOST_OPEN_NODES } from './exploration';
import { Finder } from './graph/finder';
import { contains, isGroup, type Item, plural } from './graph/item';
import { stepFrom } from './graph/iterations';
import { type SelectedNode, selectedNodeOf } from './graph/selected';
import { holderOf } from './graph/tree';
import { bindKeys, bindPointer } from './input';
import { type AskKernel, Kernel, reasonOf } from './kernel';
import type { Scene } from './layout/scene';
import type { Place, ViewModel } from './model';
import { type Aim, Navigator } from './navigator';
import { AnswerPanel } from './panels/answer';
import { Details } from './panels/details';
import { Launcher } from './panels/launcher';
import { Legend } from './panels/legend';
import { notices, Status } from './panels/notices';
import { OverlayTable } from './panels/overlay-table';
import { Search } from './panels/search';
import { TextView } from './panels/text-view';
import { Toolbar } from './panels/toolbar';
import { onSelection, selectedNode, selectNode } from './selection';

export interface ViewerOptions {
  /** Fill the host and take the wheel, as in a panel, instead of growing with the graph. */
  fill?: boolean;
  /** Hears of each selection; null also stands for a chunk, which is no statement. */
  onSelect?: (nodeId: number | null, node: SelectedNode | null) => void;
  /** Fetches what the output does not hold, where there may be a kernel. */
  ask?: AskKernel;
  /** There will never be a kernel, so nothing that needs one is offered. */
  standalone?: boolean;
  /** Lets an analysis and its answer outlast the viewer. */
  inquiry?: Inquiry;
}

const ZOOM_STEP = 1.3;

export class Viewer {
  private readonly exploration: Exploration;
  private readonly stage: Stage;
  private readonly navigator: Navigator;
  private readonly body: HTMLElement;
  private readonly toolbar: Toolbar;
  private readonly search: Search;
  private readonly table: OverlayTable;
  private readonly details: Details;
  private readonly text: TextView;
  private readonly legend: Legend;
  private readonly answer: AnswerPanel | undefined;
  private readonly status = new Status();
  private selected: Item | undefined;
  private showsGradients = false;
  private jobs = 0;

  constructor(
    private readonly root: HTMLElement,
    private readonly model: ViewModel,
    private readonly options: ViewerOptions,
    private readonly inquiry: Inquiry,
    private readonly lifetime: AbortSignal,
    onFailure: (error: unknown) => void,
  ) {
    const kernel = new Kernel(model.id, options.ask, options.standalone);
    const exploration = (this.exploration = new Exploration(model, kernel));
    const fills = options.fill ?? false;
    this.stage = new Stage(model.name, fills, lifetime);
    const controls = this.controls();
    this.search = new Search(new Finder(exploration.tree, kernel), controls, this.refresh);
    this.table = new OverlayTable(exploration, controls);
    this.details = new Details(model, exploration, kernel, controls);
    this.text = new TextView(model, kernel, controls, lifetime);
    const launcher = new Launcher(inquiry, kernel, fills, lifetime);
    const [inBar, underBar] = !options.ask
      ? [[], []]
      : fills
        ? [[], launcher.buttons]
        : [launcher.buttons, []];
    this.toolbar = new Toolbar(model, exploration, controls, this.search.field, inBar);
    this.answer =
      exploration.answer && new AnswerPanel(exploration.answer, exploration.overlay, controls);
    this.table.yieldsToAnswer = Boolean(this.answer);
    this.legend = new Legend(controls);
    const side = element('div', 'gi-side', this.search.node, this.table.node, this.details.node);
    const main = element('div', 'gi-main', this.stage.node, this.text.node, this.status.node);
    this.body = element('div', 'gi-body', main, side);
    const bars = [this.toolbar.node, ...underBar, launcher.status, ...notices(model, controls)];
    if (this.answer) bars.push(this.answer.node);
    root.append(...bars, this.body, this.legend.node);
    // Or else JupyterLab would take Enter, and letters, from the buttons.
    for (const panel of [...bars, side, this.legend.node]) {
      setAttributes(panel, { 'data-lm-suppress-shortcuts': true });
    }
    bindPointer(this.body, this.stage, controls, lifetime);
    bindKeys(this.stage, controls, lifetime);

    const host = {
      ...{ body: this.body, fills, selected: controls.selected, show: this.show },
      heightAbove: () => this.answer?.node.offsetHeight ?? 0,
      track: (work: Promise<void>) => {
        this.track(work, onFailure);
      },
    };
    this.navigator = new Navigator(exploration, this.stage, host, lifetime);
    this.table.update();
    this.openAtStart();
    lifetime.addEventListener('abort', this.details.dispose.bind(this.details));
    onSelection((traceId, nodeId) => {
      if (traceId === model.id && nodeId !== (this.selected?.id ?? null)) {
        this.applySelection(nodeId, true);
      }
    }, lifetime);
  }

  /** Selects a node in every viewer of this trace. An unknown id selects nothing. */
  select(nodeId: number | null, centred: boolean): void {
    const { tree } = this.exploration;
    const isKnown = nodeId !== null && (tree.byId.has(nodeId) || holderOf(tree, nodeId));
    this.applySelection(isKnown ? nodeId : null, centred);
    selectNode(this.model.id, isKnown ? nodeId : null);
  }

  /**
   * An answer opens at its focus. An output keeps that to itself, since it is drawn whenever it
   * scrolls into view, and a panel that comes back to an answer keeps the user's selection.
   */
  private openAtStart(): void {
    const focus = this.exploration.answer?.focus;
    const shared = selectedNode(this.model.id);
    const isNews = this.inquiry.takeNews();
    const { fill = false } = this.options;
    if (!focus || (fill && !isNews && shared !== null && shared !== focus.node)) {
      this.applySelection(shared, true);
    } else this.reveal(focus, isNews || fill);
  }

  private reveal({ node, indices }: Place, isShared = true): void {
    const { exploration, navigator, selected } = this;
    const show = () => {
      const item = exploration.tree.byId.get(node);
      if (item && indices.length > 0) {
        exploration.stepTo(item, indices);
        this.restate(navigator.atSelection);
      }
      if (isShared) this.select(node, true);
      else if (item) this.applySelection(node, true);
    };
    if (exploration.tree.byId.has(node) || !holderOf(exploration.tree, node)) {
      show();
      return;
    }
    const reached = exploration.reach(node).then((found) => {
      if (found && this.selected === selected && !this.lifetime.aborted) show();
    });
    this.change(reached, navigator.atSelection);
  }

  private dismissAnswer(): void {
    this.exploration.dismissAnswer();
    this.inquiry.dismiss();
    this.answer?.node.remove();
    this.table.yieldsToAnswer = false;
    this.restate(this.navigator.inPlace);
    this.focusGraph();
  }

  private controls(): Controls {
    const { stage, exploration } = this;
    const scope = () =>
      this.selected && isGroup(this.selected) ? this.selected : exploration.tree.root;
    return {
      selected: () => this.selected,
      select: (item) => {
        this.select(item?.id ?? null, false);
      },
      reveal: (node, indices = []) => {
        this.reveal({ node, indices });
      },
      toggle: (group) => {
        const aim = this.navigator.anchoredOn(group);
        if (exploration.open.delete(group)) this.navigator.layOut(aim);
        else this.change(exploration.openGroup(group), aim);
      },
      openAll: () => {
        this.openAll(scope());
      },
      closeAll: () => {
        const group = scope();
        exploration.closeAll(group);
        this.navigator.layOut(this.aimAt(group));
      },
      step: this.step.bind(this),
      stepBy: (loop, by) => {
        this.step(loop, stepFrom(loop, exploration.steps.get(loop), by));
      },
      showOverlay: this.showOverlay.bind(this),
      nextOverlay: () => {
        const names = [...exploration.overlays.keys()];
        this.showOverlay(names[names.findIndex((name) => name === exploration.overlay?.name) + 1]);
      },
      toggleGradients: () => {
        this.showsGradients = !this.showsGradients;
        this.refresh();
      },
      toggleText: () => {
        const hadFocus = this.body.contains(document.activeElement);
        this.text.toggle();
        stage.node.inert = this.text.isShown;
        this.refresh();
        if (hadFocus) this.focusGraph();
      },
      toggleMinimap: () => {
        stage.minimap.wanted = stage.minimap.node.hidden !== false;
        stage.paintNow();
      },
      search: () => {
        this.search.focus();
      },
      focusGraph: this.focusGraph.bind(this),
      zoomIn: stage.camera.zoomBy.bind(stage.camera, ZOOM_STEP),
      zoomOut: stage.camera.zoomBy.bind(stage.camera, 1 / ZOOM_STEP),
      fit: () => {
        this.navigator.fit();
      },
      reset: () => {
        this.select(null, false);
        this.search.clear();
        exploration.reset();
        this.body.style.height = '';
        if (exploration.answer?.focus) this.reveal(exploration.answer.focus);
        this.restate(this.navigator.atStart);
      },
      dismissAnswer: this.dismissAnswer.bind(this),
      download: (format) => {
        if (stage.picture) this.track(download(stage.picture, this.model.name, format), this.say);
      },
    };
  }

  private focusGraph(): void {
    (this.text.isShown ? this.text.node : this.stage.outline.node).focus({ preventScroll: true });
  }

  private aimAt(group: Item): Aim {
    return group.parent ? this.navigator.anchoredOn(group) : this.navigator.atStart;
  }

  private openAll(group: Item): void {
    const opened = this.exploration.openAll(group).then((isAll) => {
      if (!isAll)
        this.status.say(`Not all is open: the limit is about ${plural(MOST_OPEN_NODES, 'node')}.`);
    });
    this.change(opened, this.aimAt(group));
  }

  private step(loop: Item, offset: number | undefined): void {
    const { exploration, navigator, selected } = this;
    exploration.step(loop, offset);
    const isInside = selected && selected !== loop && contains(loop, selected);
    const aim = navigator.anchoredOn(isInside ? selected : loop);
    if (exploration.open.has(loop)) this.restate(aim);
    else this.change(exploration.openGroup(loop), aim);
  }

  private showOverlay(name: string | undefined): void {
    this.exploration.showOverlay(name);
    this.table.yieldsToAnswer = false;
    this.restate(this.navigator.inPlace);
  }

  /** Whatever part of `work` succeeds is drawn, and a failure is told. */
  private change(work: Promise<unknown>, aim: Aim): void {
    this.status.waitFor(work);
    const drawn = work.finally(() => {
      this.search.update();
      this.restate(aim);
    });
    this.track(drawn, this.say);
  }

  /** After the names or the figures of the nodes have changed. */
  private restate(aim: Aim): void {
    if (this.lifetime.aborted) return;
    this.table.update();
    this.details.update();
    this.markAnswer();
    this.navigator.layOut(aim);
  }

  private applySelection(nodeId: number | null, centred: boolean): void {
    const { exploration, navigator } = this;
    const item = nodeId === null ? undefined : exploration.tree.byId.get(nodeId);
    if (nodeId !== null && !item && holderOf(exploration.tree, nodeId)) {
      const reached = exploration.reach(nodeId).then((found) => {
        if (!found || selectedNode(this.model.id) !== nodeId || this.lifetime.aborted) return;
        this.applySelection(nodeId, true);
      });
      this.change(reached, navigator.atSelection);
      return;
    }
    this.selected = item;
    this.details.show(item);
    this.text.select(item);
    this.table.select(item);
    this.markAnswer();
    const told = item && item.kind !== 'chunk' ? selectedNodeOf(item) : null;
    this.options.onSelect?.(told?.id ?? null, told);
    const hasOpened = item && exploration.openAround(item);
    this.refresh();
    if (hasOpened) navigator.layOut(navigator.atSelection);
    else navigator.revealSelection(centred);
  }

  private markAnswer(): void {
    const { selected, exploration } = this;
    this.answer?.select(
      selected && { node: selected.id, indices: exploration.indicesOf(selected) },
    );
  }

  private readonly refresh = (): void => {
    this.toolbar.update(this.showsGradients, this.text.isShown);
    if (this.stage.scene) this.show(this.stage.scene);
  };

  private readonly show = (scene: Scene): void => {
    const { selected, showsGradients, search } = this;
    const { figures, overlay } = this.exploration;
    const heat = figures && heatOf(scene, figures, overlay?.scale);
    this.toolbar.update(showsGradients, this.text.isShown);
    this.legend.update(scene, showsGradients, overlay && heat && { overlay, heat });
    const hasPanels = [selected, overlay, search.isActive, this.text.isShown].some(Boolean);
    this.navigator.growToHold(scene, hasPanels);
    this.stage.show({ scene, selected, matches: search.matches, heat, showsGradients });
  };

  private readonly say = (error: unknown): void => {
    this.status.say(reasonOf(error));
  };

  /** The viewer is busy until all its work is done and painted. */
  private track(work: Promise<unknown>, onError: (error: unknown) => void): void {
    this.jobs++;
    this.root.ariaBusy = 'true';
    void work.catch(onError).finally(() => {
      const { scene } = this.stage;
      if (--this.jobs > 0 || !scene || this.lifetime.aborted) return;
      this.root.dataset.visibleNodes = String(scene.boxes.size);
      this.root.ariaBusy = 'false';
    });
  }
}
