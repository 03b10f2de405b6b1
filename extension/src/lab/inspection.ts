/** Which trace one view of a notebook is about. The sidebar and the editors both show this one. */
import type { NotebookPanel } from '@jupyterlab/notebook';
import { Signal } from '@lumino/signaling';

import { onSelection, selectedNode } from '../viewer/selection';
import type { Whereabouts } from './source/trace-source';
import type { NotebookTraces } from './traces/notebook-traces';
import type { Trace } from './traces/trace';

export class Inspection {
  readonly changed = new Signal<this, void>(this);
  /** Asks the notebook to scroll to the selected node's source. */
  readonly sourceRequested = new Signal<this, void>(this);
  shown: Trace | undefined;

  constructor(
    readonly panel: NotebookPanel,
    readonly traces: NotebookTraces,
  ) {
    const lifetime = new AbortController();
    traces.changed.connect((_, fresh) => {
      this.show(fresh ?? this.stillShown ?? this.ofActiveCell);
    }, this);
    panel.content.activeCellChanged.connect(() => {
      this.show(this.ofActiveCell);
    }, this);
    onSelection((traceId, nodeId) => {
      if (nodeId === null) this.changed.emit();
      else this.choose(traceId);
    }, lifetime.signal);
    panel.disposed.connect(() => {
      lifetime.abort();
      Signal.clearData(this);
    });
    this.shown = this.ofActiveCell;
  }

  get selection(): Whereabouts {
    return this.shown?.source.find(selectedNode(this.shown.id)) ?? { is: 'nowhere' };
  }

  choose(traceId: string): void {
    const trace = this.traces.newestFirst.find(({ id }) => id === traceId);
    if (trace) this.show(trace);
  }

  /** Unlike the notebook's `scrollToCell`, this leaves the focus and the active cell alone. */
  async scrollTo(cellId: string): Promise<void> {
    const notebook = this.panel.content;
    const index = notebook.widgets.findIndex(({ model }) => model.id === cellId);
    // A later scroll rejects this one.
    if (index >= 0) await notebook.scrollToItem(index, 'start').catch(() => undefined);
  }

  /** The traces that ran code of a cell: the one on show, then the newest first. */
  tracesThrough(cellId: string | undefined): Trace[] {
    const found = this.traces.newestFirst.filter(({ source }) => source.runsThrough(cellId));
    return found.sort((a, b) => Number(b === this.shown) - Number(a === this.shown));
  }

  private get stillShown(): Trace | undefined {
    return this.traces.newestFirst.find((trace) => trace === this.shown);
  }

  private get ofActiveCell(): Trace | undefined {
    const cellId = this.panel.content.activeCell?.model.id;
    const own = this.traces.heldBy(cellId);
    return (
      own.find((trace) => trace === this.shown) ??
      own.at(-1) ??
      this.tracesThrough(cellId)[0] ??
      this.stillShown ??
      this.traces.newestFirst[0]
    );
  }

  private show(trace: Trace | undefined): void {
    this.shown = trace;
    this.changed.emit();
  }
}
