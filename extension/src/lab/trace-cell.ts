/** "Trace this cell": does what the user would have typed, so the notebook runs the same later. */
import { Notification } from '@jupyterlab/apputils';
import type { Cell } from '@jupyterlab/cells';
import { NotebookActions, type NotebookPanel } from '@jupyterlab/notebook';
import type { Kernel } from '@jupyterlab/services';

import { isTraced, loadsExtension } from './cell-code';

/** Unlike `%load_ext`, this prints nothing if the extension is loaded already. */
const LOAD = 'get_ipython().extension_manager.load_extension("inspector")';

export function isPythonCell(panel: NotebookPanel | null): boolean {
  const language = panel?.model?.defaultKernelLanguage.toLowerCase();
  return panel?.content.activeCell?.model.type === 'code' && (!language || language === 'python');
}

export function canTrace(panel: NotebookPanel | null): boolean {
  const cell = panel?.content.activeCell;
  if (!cell || !isPythonCell(panel)) return false;
  return isTraced(cell.model.sharedModel.getSource()) || !cell.readOnly;
}

export async function traceActiveCell(panel: NotebookPanel): Promise<void> {
  const { content: notebook, sessionContext } = panel;
  const cell = notebook.activeCell;
  if (!cell) return;
  if (!cell.model.sharedModel.getSource().trim()) {
    if (!cell.readOnly) addMagics(panel, cell);
    return;
  }
  const kernel = sessionContext.session?.kernel;
  if (!kernel) {
    Notification.warning('Tracing needs a kernel. Start one from the Kernel menu.', {
      autoClose: 6000,
    });
    return;
  }
  const isBusy = kernel.status === 'busy';
  const loading = loadExtension(kernel);
  // A busy kernel gets the cell at once, so that it keeps its place in the queue.
  if (!(isBusy || (await loading)) || cell.isDisposed) return;
  addMagics(panel, cell);
  await NotebookActions.runCells(notebook, [cell], sessionContext);
}

function addMagics({ content: notebook, model }: NotebookPanel, cell: Cell): void {
  const code = cell.model.sharedModel;
  const index = notebook.widgets.indexOf(cell);
  if (!isTraced(code.getSource())) code.updateSource(0, 0, '%%trace\n');
  const above = notebook.widgets.slice(0, index);
  if (!above.some((other) => loadsExtension(other.model.sharedModel.getSource()))) {
    model?.sharedModel.insertCell(index, { cell_type: 'code', source: '%load_ext inspector' });
    notebook.activeCellIndex = index + 1;
  }
}

async function loadExtension(kernel: Kernel.IKernelConnection): Promise<boolean> {
  const request = { code: LOAD, silent: true, store_history: false, stop_on_error: false };
  // A restart cancels the request, and needs no message.
  const reply = await kernel.requestExecute(request).done.catch(() => undefined);
  if (reply?.content.status === 'error') {
    const { ename, evalue } = reply.content;
    const isMissing = ename === 'ModuleNotFoundError' && evalue.includes("'inspector'");
    Notification.error(
      isMissing
        ? "graph-inspector is not installed in this kernel's environment."
        : `graph-inspector did not load. ${ename}: ${evalue}`,
      { autoClose: false },
    );
  }
  return reply?.content.status === 'ok';
}
