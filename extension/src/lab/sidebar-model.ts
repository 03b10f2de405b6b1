/** Decides which notebook and which trace the sidebar shows. */
import type { INotebookTracker, NotebookPanel } from '@jupyterlab/notebook';
import { Signal } from '@lumino/signaling';

import { onSelection } from '../viewer/selection';
import { NotebookTraces, type Trace } from './notebook-traces';

export class SidebarModel {
  readonly changed = new Signal<this, void>(this);
  notebook: NotebookTraces | undefined;
  shown: Trace | undefined;
  private readonly notebooks = new WeakMap<NotebookPanel, NotebookTraces>();

  constructor(
    private readonly tracker: INotebookTracker,
    lifetime: AbortSignal,
  ) {
    // Every notebook is watched from the start, since a quiet trace is sent only once.
    tracker.forEach((panel) => this.tracesOf(panel));
    tracker.widgetAdded.connect((_, panel) => this.tracesOf(panel));
    tracker.currentChanged.connect(this.follow.bind(this));
    tracker.activeCellChanged.connect(this.follow.bind(this));
    onSelection((traceId, nodeId) => {
      if (nodeId !== null) this.choose(traceId);
    }, lifetime);
    this.follow();
  }

  /** Shows one of the active notebook's traces. */
  choose(traceId: string): void {
    const trace = this.notebook?.all.find(({ id }) => id === traceId);
    if (trace) this.show(trace);
  }

  private follow(): void {
    const panel = this.tracker.currentWidget;
    this.notebook = panel && !panel.isDisposed ? this.tracesOf(panel) : undefined;
    this.show(this.notebook?.current);
  }

  private show(trace: Trace | undefined): void {
    this.shown = trace;
    this.changed.emit();
  }

  private tracesOf(panel: NotebookPanel): NotebookTraces {
    const known = this.notebooks.get(panel);
    if (known) return known;
    const traces = new NotebookTraces(panel);
    this.notebooks.set(panel, traces);
    traces.changed.connect((_, fresh) => {
      if (traces !== this.notebook) return;
      this.show(fresh ?? traces.all.find(({ id }) => id === this.shown?.id) ?? traces.current);
    });
    return traces;
  }
}
