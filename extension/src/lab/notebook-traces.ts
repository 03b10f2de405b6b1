/** The traces of one notebook: those in its outputs, and the quiet ones that its kernel sends. */
import type { ICellModel, ICodeCellModel } from '@jupyterlab/cells';
import { NotebookActions, type NotebookPanel } from '@jupyterlab/notebook';
import type { Kernel, KernelMessage } from '@jupyterlab/services';
import { Throttler } from '@lumino/polling';
import { Signal } from '@lumino/signaling';
import * as v from 'valibot';

import { MIME_TYPE } from './renderer';

/** The same name is in inspector/notebook/sidebar.py. */
const COMM_TARGET = 'graph-inspector.sidebar';
const MAX_QUIET_TRACES = 50;
const SCAN_INTERVAL_MS = 100;

export interface Trace {
  id: string;
  name: string;
  /** Null for a trace that did not come from a cell. */
  cellId: string | null;
  /** The view model; the viewer validates it. */
  payload: unknown;
}

const identity = v.object({ id: v.string(), name: v.string() });
const published = v.object({ view: v.unknown(), cell_id: v.nullable(v.string()) });

export class NotebookTraces {
  /** Carries the trace that has just been made, if that is what changed. */
  readonly changed = new Signal<this, Trace | undefined>(this);
  /** In the order of the notebook. */
  all: Trace[] = [];
  private quiet: Trace[] = [];
  /** Ids, oldest first. */
  private history: string[] = [];
  private loaded = false;

  constructor(readonly panel: NotebookPanel) {
    const throttler = new Throttler(this.scan.bind(this), {
      limit: SCAN_INTERVAL_MS,
      edge: 'trailing',
    });
    const scanSoon = () => void throttler.invoke().catch(() => undefined);
    void panel.context.ready.then(() => {
      if (panel.isDisposed) return;
      this.scan();
      this.loaded = true;
      panel.model?.contentChanged.connect(scanSoon, this);
    });
    panel.sessionContext.kernelChanged.connect(this.listenToKernel.bind(this), this);
    this.listenToKernel();
    NotebookActions.executionScheduled.connect((_, { notebook, cell }) => {
      if (notebook !== panel.content) return;
      this.quiet = this.quiet.filter(({ cellId }) => cellId !== cell.model.id);
      scanSoon();
    }, this);
    panel.disposed.connect(() => {
      throttler.dispose();
      Signal.clearData(this);
    });
  }

  /** The active cell's trace, or else the newest. */
  get current(): Trace | undefined {
    const cellId = this.panel.content.activeCell?.model.id;
    return (
      this.all.findLast((trace) => trace.cellId === cellId) ??
      this.all.find((trace) => trace.id === this.history.at(-1))
    );
  }

  private listenToKernel(): void {
    const receive = (_: Kernel.IComm, { content }: KernelMessage.ICommOpenMsg) => {
      if (!v.is(published, content.data)) return;
      const { view, cell_id: cellId } = content.data;
      this.quiet = [...this.quiet, ...traceOf(view, cellId)].slice(-MAX_QUIET_TRACES);
      this.scan();
    };
    this.panel.sessionContext.session?.kernel?.registerCommTarget(COMM_TARGET, receive);
  }

  private scan(): void {
    const cells = [...(this.panel.model?.cells ?? [])].filter(isCode);
    const quietIn = (id: string | null) => this.quiet.filter(({ cellId }) => cellId === id);
    const found = cells.flatMap((cell) => [...outputTraces(cell), ...quietIn(cell.id)]);
    const all = [...new Map([...found, ...quietIn(null)].map((t) => [t.id, t])).values()];
    const signature = (traces: Trace[]) => traces.map(({ id, cellId }) => [id, cellId]).join();
    if (signature(all) === signature(this.all)) return;

    // Among traces that appear together, as when a notebook opens, the last executed is the newest.
    const counts = new Map(cells.map((cell) => [cell.id, cell.executionCount ?? Infinity]));
    const countOf = ({ cellId }: Trace) => counts.get(cellId ?? '') ?? Infinity;
    const fresh = all.filter(({ id }) => !this.history.includes(id));
    fresh.sort((a, b) => countOf(a) - countOf(b) || 0);
    const kept = this.history.filter((id) => all.some((trace) => trace.id === id));
    this.history = [...kept, ...fresh.map(({ id }) => id)];
    this.all = all;
    this.changed.emit(this.loaded ? fresh.at(-1) : undefined);
  }
}

function isCode(cell: ICellModel): cell is ICodeCellModel {
  return cell.type === 'code';
}

function outputTraces({ id, outputs }: ICodeCellModel): Trace[] {
  const payloads = Array.from({ length: outputs.length }, (_, i) => outputs.get(i).data[MIME_TYPE]);
  return payloads.flatMap((payload) => traceOf(payload, id));
}

function traceOf(payload: unknown, cellId: string | null): Trace[] {
  return v.is(identity, payload) ? [{ id: payload.id, name: payload.name, cellId, payload }] : [];
}
