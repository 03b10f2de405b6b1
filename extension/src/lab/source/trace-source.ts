/** Where the nodes of one trace are in the notebook as it reads now. */
import type { RecordedCell, SourceNode } from '../traces/trace';
import { type CellText, LineTracker } from './lines';
import { type PlacedNode, rangeOf } from './ranges';

export interface NotebookCell {
  id: string;
  executionCount: number | null;
  text: CellText;
}

/** Where to look for a node. */
export type Whereabouts =
  | { is: 'here' | 'called'; cellId: string; range: PlacedNode }
  | { is: 'edited' | 'missing' | 'nowhere' };

/** One `In[3]` of a trace. */
class TracedCell {
  /** Undefined while the notebook has no cell that is known to be this one. */
  cellId: string | undefined;
  placed: PlacedNode[] = [];
  isEdited = false;
  private text: CellText | undefined;
  private knownId: string | null;
  private readonly tracker: LineTracker;

  constructor(
    private readonly recorded: RecordedCell,
    private readonly nodes: SourceNode[],
  ) {
    this.knownId = recorded.id;
    this.tracker = new LineTracker(recorded.lines);
  }

  follow(cells: NotebookCell[]): void {
    const cell = cells.find(({ id }) => id === this.knownId) ?? this.recognise(cells);
    this.cellId = cell?.id;
    this.knownId = cell?.id ?? this.knownId;
    if (cell?.text === this.text) return;
    this.text = cell?.text;
    this.placed = cell ? this.place(cell.text) : [];
    this.isEdited = cell ? !cell.text.reads(this.recorded.lines) : false;
  }

  /** The kernel has no id for a cell that ran before the extension was loaded. */
  private recognise(cells: NotebookCell[]): NotebookCell | undefined {
    const alike = cells.filter(({ text }) => text.reads(this.recorded.lines));
    return alike.length === 1
      ? alike[0]
      : alike.find(({ executionCount }) => executionCount === this.recorded.count);
  }

  private place(text: CellText): PlacedNode[] {
    const alignment = this.tracker.follow(text);
    return this.nodes.flatMap((node) => {
      const range = node.span && rangeOf(node.span, this.recorded.origins, alignment, text.lines);
      return range ? [{ ...range, node }] : [];
    });
  }
}

export class TraceSource {
  private readonly nodes: Map<number, SourceNode>;
  private readonly cells = new Map<string, TracedCell>();

  constructor(nodes: SourceNode[], cells: Record<string, RecordedCell>) {
    this.nodes = new Map(nodes.map((node) => [node.id, node]));
    for (const [file, recorded] of Object.entries(cells)) {
      const within = nodes.filter(({ span }) => span?.file === file);
      this.cells.set(file, new TracedCell(recorded, within));
    }
  }

  /** Call this after each edit. */
  follow(cells: NotebookCell[]): void {
    for (const cell of this.cells.values()) cell.follow(cells);
  }

  /** Whether a cell that the trace ran through reads differently now. */
  get isEdited(): boolean {
    return [...this.cells.values()].some(({ isEdited }) => isEdited);
  }

  runsThrough(cellId: string | undefined): boolean {
    return this.cellsThatAre(cellId).length > 0;
  }

  placedIn(cellId: string): PlacedNode[] {
    return this.cellsThatAre(cellId).flatMap(({ placed }) => placed);
  }

  /** A node of a library or a module is found at the notebook's call that led to it. */
  find(nodeId: number | null): Whereabouts {
    const lineage = new Set<SourceNode>();
    let node = this.nodes.get(nodeId ?? NaN);
    for (; node && !lineage.has(node); node = this.nodes.get(node.parent ?? NaN)) {
      lineage.add(node);
      const cell = node.span && this.cells.get(node.span.file);
      if (!cell) continue;
      const { cellId, placed, isEdited } = cell;
      const range = placed.find((each) => each.node === node);
      if (cellId === undefined) return { is: 'missing' };
      if (range) return { is: node.id === nodeId ? 'here' : 'called', cellId, range };
      if (isEdited) return { is: 'edited' };
    }
    return { is: 'nowhere' };
  }

  private cellsThatAre(cellId: string | undefined): TracedCell[] {
    return [...this.cells.values()].filter((cell) => cell.cellId && cell.cellId === cellId);
  }
}
