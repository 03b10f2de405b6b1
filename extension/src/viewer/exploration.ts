/** How a graph is being looked at: its open groups, iterations and overlay. It has no DOM. */
import { figureText, share } from './graph/amounts';
import { addOverlays, type Figures, figuresOf, type Overlay } from './graph/figures';
import { ancestors, descendants, isGroup, type Item } from './graph/item';
import { canStep, iterates, iterationNumber, retell } from './graph/iterations';
import { buildTree, graft, holderOf, type Tree, wrappersUnder } from './graph/tree';
import type { Kernel } from './kernel';
import type { Extras } from './layout/caption';
import { type Answer, contents, type ViewModel } from './model';

/** Opening everything stops here, well before the page would suffer. */
export const MOST_OPEN_NODES = 25_000;
/** Reading an answer blocks the page, so many groups are asked for a few at a time. */
const NODES_IN_AN_ANSWER = 1500;

export class Exploration {
  readonly tree: Tree;
  readonly overlays = new Map<string, Overlay>();
  readonly steps = new Map<Item, number>();
  open: Set<Item>;
  overlay: Overlay | undefined;
  figures: Figures | undefined;
  /** Until it is dismissed. */
  answer: Answer | undefined;
  private loading: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly model: ViewModel,
    private readonly kernel: Kernel,
  ) {
    this.tree = buildTree(model);
    this.answer = model.answer ?? undefined;
    this.open = new Set(this.tree.opening);
    addOverlays(this.overlays, model.overlays);
    this.showOverlay(model.overlay ?? undefined);
  }

  /** What the overlay's shares are of. */
  get total(): number | undefined {
    if (this.overlay?.scale) return undefined;
    return this.overlay?.total ?? this.figures?.get(this.tree.root)?.value;
  }

  reset(): void {
    this.open = new Set(this.tree.opening);
    for (const loop of [...this.steps.keys()]) this.step(loop, undefined);
    this.showOverlay(this.model.overlay ?? undefined);
  }

  dismissAnswer(): void {
    for (const name of this.answer?.overlays ?? []) this.overlays.delete(name);
    this.answer = undefined;
    this.showOverlay(this.overlay?.name);
  }

  showOverlay(name: string | undefined): void {
    this.overlay = name === undefined ? undefined : this.overlays.get(name);
    this.sumFigures();
  }

  step(loop: Item, offset: number | undefined): void {
    if (offset === undefined) this.steps.delete(loop);
    else this.steps.set(loop, offset);
    retell(this.tree, loop, this.steps);
    this.sumFigures();
  }

  /** Steps the loops around an item to a statement's `indices`. */
  stepTo(item: Item, indices: number[]): void {
    for (const [level, loop] of ancestors(item).filter(iterates).entries()) {
      const offset = (indices[level] ?? -1) - (loop.first ?? 0);
      if (canStep(loop) && offset >= 0 && offset < (loop.count ?? 0)) this.step(loop, offset);
    }
  }

  /** The iteration that the steppers show of an item, or the first where they show all. */
  indicesOf(item: Item): number[] {
    const loops = ancestors(item).filter(iterates);
    return loops.map((loop) => (loop.first ?? 0) + (this.steps.get(loop) ?? 0));
  }

  /** Whether any group had to open. */
  openAround(item: Item): boolean {
    const closed = ancestors(item).filter((group) => !this.open.has(group));
    for (const group of closed) this.open.add(group);
    return closed.length > 0;
  }

  async openGroup(group: Item): Promise<void> {
    if (group.withheld) await this.load([group], null, false);
    for (const item of [group, ...wrappersUnder(group)]) this.open.add(item);
  }

  /** Opens as much inside `scope` as the limit allows, and says whether that was all of it. */
  async openAll(scope: Item): Promise<boolean> {
    for (;;) {
      const { lacking, isAll } = this.openLoaded(scope);
      if (lacking.length === 0) return isAll;
      let room = NODES_IN_AN_ANSWER;
      const end = lacking.findIndex((group) => (room -= group.withheld?.size ?? 0) < 0);
      await this.load(lacking.slice(0, end < 0 ? undefined : Math.max(end, 1)), null, true);
    }
  }

  closeAll(scope: Item): void {
    for (const item of descendants(scope, () => true)) this.open.delete(item);
  }

  /** The item of an id, fetched from the kernel if the output withholds it. */
  async reach(id: number): Promise<Item | undefined> {
    let holder = holderOf(this.tree, id);
    for (; holder && !this.tree.byId.has(id); holder = holderOf(this.tree, id)) {
      await this.load([holder], id, false);
    }
    return this.tree.byId.get(id);
  }

  /** What an item's caption says beside the item's own words. */
  readonly extrasOf = (item: Item): Extras => {
    const figure = this.figures?.get(item);
    const offset = this.steps.get(item);
    const value = figure?.value;
    const parts =
      value === undefined || !this.overlay
        ? []
        : [figureText(value, this.overlay), share(value, this.total)];
    return {
      figure: this.overlay && parts.filter(Boolean).join(' · '),
      marks: figure?.marks ?? [],
      iteration: offset === undefined ? undefined : iterationNumber(item, offset),
    };
  };

  /** In program order. `lacking` has the withheld groups that there would be room for. */
  private openLoaded(scope: Item): { lacking: Item[]; isAll: boolean } {
    let room = MOST_OPEN_NODES;
    const lacking: Item[] = [];
    for (const group of [scope, ...descendants(scope, () => true)].filter(isGroup)) {
      if (room < group.children.length) return { lacking, isAll: false };
      room -= group.withheld?.size ?? group.children.length;
      if (group.withheld) lacking.push(group);
      else if (group.parent) this.open.add(group);
    }
    return { lacking, isAll: true };
  }

  /** One at a time, since each answer's edges end at what was withheld when it was asked for. */
  private load(wanted: Item[], reach: number | null, deep: boolean): Promise<void> {
    const loaded = this.loading.then(async () => {
      const groups = wanted.filter((group) => group.withheld);
      if (groups.length === 0) return;
      const answer = await this.kernel.ask('contents', 0, contents, {
        groups: groups.map(({ id }) => id),
        withheld: [...this.tree.withheld].map(({ id }) => id),
        ...{ reach, deep, overlays: [...this.overlays.keys()] },
        answer: this.model.answer?.id ?? null,
      });
      graft(this.tree, groups, answer);
      addOverlays(this.overlays, answer.overlays);
      if (this.steps.size > 0) for (const group of groups) retell(this.tree, group, this.steps);
      this.sumFigures();
    });
    this.loading = loaded.catch(() => undefined);
    return loaded;
  }

  private sumFigures(): void {
    this.figures = this.overlay && figuresOf(this.tree.root, this.overlay, this.steps);
  }
}
