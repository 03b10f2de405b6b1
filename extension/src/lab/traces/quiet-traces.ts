/** The traces that have no output, and reach the page from the kernel. */
import type { ISessionContext } from '@jupyterlab/apputils';
import type { Kernel } from '@jupyterlab/services';
import { Signal } from '@lumino/signaling';
import * as v from 'valibot';

import { idOf } from './trace';

/** The same name is in inspector/notebook/sidebar.py. */
const COMM_TARGET = 'graph-inspector.sidebar';
const MOST_TRACES = 32;

const entry = v.object({ view: v.unknown(), cell_id: v.nullable(v.string()) });
const message = v.object({ traces: v.array(entry) });

export class QuietTraces {
  /** Tells whether the traces have just been made. */
  readonly arrived = new Signal<this, boolean>(this);
  private entries: v.InferOutput<typeof entry>[] = [];
  private readonly forgotten = new Set<string | null>();

  /** `areExpected` keeps the question from kernels that would log it as an error. */
  constructor(
    private readonly session: ISessionContext,
    private readonly areExpected: () => Promise<boolean>,
  ) {
    session.kernelChanged.connect(this.listen.bind(this), this);
    this.listen();
  }

  payloadsOf(cellId: string): unknown[] {
    return this.entries.filter(({ cell_id }) => cell_id === cellId).map(({ view }) => view);
  }

  forget(cellId: string): void {
    this.forgotten.add(cellId);
    this.entries = this.entries.filter(({ cell_id }) => cell_id !== cellId);
  }

  private listen(): void {
    const kernel = this.session.session?.kernel;
    if (!kernel?.handleComms) return;
    kernel.registerCommTarget(COMM_TARGET, (_, { content }) => {
      this.receive(content.data, true);
    });
    // A kernel that ends before it answers has no traces to give.
    this.recall(kernel).catch(() => undefined);
  }

  /** Asks for those that were made before this page was loaded. */
  private async recall(kernel: Kernel.IKernelConnection): Promise<void> {
    if (!(await this.areExpected())) return;
    await kernel.info;
    const comm = kernel.createComm(COMM_TARGET);
    comm.onClose = ({ content }) => {
      this.receive(content.data, false);
    };
    // On a subshell the answer does not wait for a running cell.
    if (kernel.supportsSubshells && String(comm.commsOverSubshells) !== 'disabled') {
      await (comm as { subshellStarted?: Promise<void> }).subshellStarted;
    }
    await comm.open().done;
  }

  private receive(data: unknown, areNew: boolean): void {
    if (!v.is(message, data)) return;
    const known = new Set(this.entries.map(({ view }) => idOf(view)));
    const added = data.traces.filter(
      ({ view, cell_id }) => !known.has(idOf(view)) && (areNew || !this.forgotten.has(cell_id)),
    );
    this.entries = [...this.entries, ...added].slice(-MOST_TRACES);
    this.arrived.emit(areNew);
  }
}
