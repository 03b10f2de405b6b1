/** Where the nodes of one trace are in the notebook as it reads now. */
import type { RecordedCell, SourceNode, SourceSpan } from '../traces/trace';
import { type Alignment, type CellText, LineTracker } from './lines';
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
  private alignment: Alignment = [];
  private readonly tracker: LineTracker;
  /** One for each expression and shape: a function that is called often has many nodes alike. */
  private readonly nodes = new Map<string, SourceNode>();

  constructor(private readonly recorded: RecordedCell) {
    this.knownId = recorded.id;
    this.tracker = new LineTracker(recorded.lines);
  }

  add(node: SourceNode, { line, column, end_line, end_column }: SourceSpan): void {
    const key = [line, column, end_line, end_column, node.isLoop, node.meta].join();
    if (node.isBackward || this.nodes.has(key)) return;
    this.nodes.set(key, node);
    this.placed.push(...this.place(node));
  }

  follow(cells: NotebookCell[]): void {
    const cell = cells.find(({ id }) => id === this.knownId) ?? this.recognise(cells);
    this.cellId = cell?.id;
    this.knownId = cell?.id ?? this.knownId;
    if (cell?.text === this.text) return;
    this.text = cell?.text;
    this.alignment = cell ? this.tracker.follow(cell.text) : [];
    this.placed = [...this.nodes.values()].flatMap((node) => this.place(node));
    this.isEdited = cell ? !cell.text.reads(this.recorded.lines) : false;
  }

  place(node: SourceNode): PlacedNode[] {
    const { recorded, alignment, text } = this;
    const range = node.span && text && rangeOf(node.span, recorded.origins, alignment, text.lines);
    return range ? [{ ...range, node }] : [];
  }

  /** The kernel has no id for a cell that ran before the extension was loaded. */
  private recognise(cells: NotebookCell[]): NotebookCell | undefined {
    const alike = cells.filter(({ text }) => text.reads(this.recorded.lines));
    return alike.length === 1
      ? alike[0]
      : alike.find(({ executionCount }) => executionCount === this.recorded.count);
  }
}

export class TraceSource {
  private readonly nodes = new Map<number, SourceNode>();
  private readonly cells: Map<string, TracedCell>;

  constructor(nodes: SourceNode[], cells: Record<string, RecordedCell>) {
    this.cells = new Map(Object.entries(cells).map(([file, cell]) => [file, new TracedCell(cell)]));
    this.add([...nodes, ...Object.values(cells).flatMap(({ withheld }) => withheld)]);
  }

  add(nodes: SourceNode[]): void {
    for (const node of nodes) {
      this.nodes.set(node.id, node);
      if (node.span) this.cells.get(node.span.file)?.add(node, node.span);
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
      const { cellId, isEdited } = cell;
      const [range] = cell.place(node);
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
