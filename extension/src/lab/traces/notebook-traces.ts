/** The traces of one notebook file, however many views of it are open. */
import type { ICellModel, ICodeCellModel } from '@jupyterlab/cells';
import { NotebookActions, type NotebookPanel } from '@jupyterlab/notebook';
import type { IOutputModel } from '@jupyterlab/rendermime';
import { Signal } from '@lumino/signaling';

import { MIME_TYPE } from '../renderer';
import { CellText } from '../source/lines';
import { QuietTraces } from './quiet-traces';
import { nodesServed } from './served-nodes';
import { idOf, readTrace, type Trace } from './trace';

/** A trace as one cell holds it. */
export interface Entry {
  trace: Trace;
  cell: ICodeCellModel;
  isQuiet: boolean;
  /** The cell is running again, and this is what it gave the last time. */
  isPending: boolean;
}

export class NotebookTraces {
  /** Carries the trace that has just been made, if that is what changed. */
  readonly changed = new Signal<this, Trace | undefined>(this);
  /** In the order of the notebook. A trace that is displayed twice has two entries. */
  entries: Entry[] = [];
  newestFirst: Trace[] = [];
  private readonly quiet: QuietTraces;
  private readonly texts = new WeakMap<ICellModel, CellText>();
  private readonly payloads = new WeakMap<IOutputModel, unknown>();
  private isScanDue = false;

  constructor(private readonly context: NotebookPanel['context']) {
    this.quiet = new QuietTraces(context.sessionContext, async () => {
      await context.ready;
      return this.cells.some((cell) => cell.sharedModel.getSource().includes('--quiet'));
    });
    this.quiet.arrived.connect((_, areNew) => {
      this.scan(areNew);
    }, this);
    void context.ready.then(() => {
      if (context.isDisposed) return;
      this.scan(false);
      context.model.contentChanged.connect(this.scanSoon, this);
    });
    NotebookActions.executionScheduled.connect((_, { notebook, cell }) => {
      if (notebook.model !== context.model) return;
      this.quiet.forget(cell.model.id);
      this.scanSoon();
    }, this);
    nodesServed.connect((_, { traceId, nodes }) => {
      this.newestFirst.find(({ id }) => id === traceId)?.source.add(nodes);
      this.scanSoon();
    }, this);
    context.disposed.connect(() => {
      Signal.clearData(this);
      Signal.clearData(this.quiet);
    });
  }

  heldBy(cellId: string | undefined): Trace[] {
    return this.entries.filter(({ cell }) => cell.id === cellId).map(({ trace }) => trace);
  }

  private get cells(): ICodeCellModel[] {
    return this.context.isDisposed ? [] : [...this.context.model.cells].filter(isCode);
  }

  /** Once for all the changes of one action, and before they are painted. */
  private readonly scanSoon = (): void => {
    if (this.isScanDue) return;
    this.isScanDue = true;
    queueMicrotask(() => {
      this.isScanDue = false;
      this.scan(true);
    });
  };

  private scan(announces: boolean): void {
    const { cells } = this;
    const known = new Map(this.newestFirst.map((trace) => [trace.id, trace]));
    this.entries = cells.flatMap((cell) => this.entriesOf(cell, known));

    // Among traces that appear together, as when a notebook opens, the last executed is the newest.
    const countOf = ({ cell }: Entry) => cell.executionCount ?? Number.MAX_SAFE_INTEGER;
    const present = new Set(
      this.entries.toSorted((a, b) => countOf(a) - countOf(b)).map(({ trace }) => trace),
    );
    const fresh = [...present].filter((trace) => !this.newestFirst.includes(trace)).reverse();
    this.newestFirst = [...fresh, ...this.newestFirst.filter((trace) => present.has(trace))];

    if (present.size > 0) {
      const current = cells.map((cell) => {
        return { id: cell.id, executionCount: cell.executionCount, text: this.textOf(cell) };
      });
      for (const { source } of present) source.follow(current);
    }
    this.changed.emit(announces ? fresh[0] : undefined);
  }

  private entriesOf(cell: ICodeCellModel, known: Map<string, Trace>): Entry[] {
    const entriesFor = (payloads: unknown[], isQuiet: boolean) =>
      payloads.flatMap((payload) => {
        const id = idOf(payload);
        if (id === undefined) return [];
        const trace = known.get(id) ?? readTrace(payload);
        known.set(id, trace);
        return [{ trace, cell, isQuiet, isPending: false }];
      });
    const { outputs } = cell;
    const shown = Array.from({ length: outputs.length }, (_, i) => this.payloadOf(outputs.get(i)));
    const found = [
      ...entriesFor(shown, false),
      ...entriesFor(this.quiet.payloadsOf(cell.id), true),
    ];
    if (found.length > 0 || cell.executionState !== 'running') return found;
    const earlier = this.entries.filter((entry) => entry.cell.id === cell.id);
    return earlier.map((entry) => ({ ...entry, cell, isPending: true }));
  }

  /** Reading an output's data copies all of it, which is too slow for each keystroke. */
  private payloadOf(output: IOutputModel): unknown {
    if (!this.payloads.has(output)) this.payloads.set(output, output.data[MIME_TYPE]);
    return this.payloads.get(output);
  }

  private textOf(cell: ICellModel): CellText {
    const source = cell.sharedModel.getSource();
    const known = this.texts.get(cell);
    const text = known?.source === source ? known : new CellText(source);
    this.texts.set(cell, text);
    return text;
  }
}

function isCode(cell: ICellModel): cell is ICodeCellModel {
  return cell.type === 'code';
}
