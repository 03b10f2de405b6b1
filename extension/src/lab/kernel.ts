/** Asks a notebook's kernel for what an output does not hold. */
import type { NotebookPanel } from '@jupyterlab/notebook';
import type { Kernel } from '@jupyterlab/services';

import type { AskKernel } from '../viewer';

/** The same name is in inspector/notebook/questions.py. */
const COMM_TARGET = 'graph-inspector.questions';
const ENDED = ['dead', 'restarting', 'autorestarting', 'terminating'];

export function askKernelOf(notebook: () => NotebookPanel | undefined): AskKernel {
  return (question) => {
    const kernel = notebook()?.sessionContext.session?.kernel;
    if (!kernel || ENDED.includes(kernel.status)) return Promise.resolve(null);
    return new Promise((resolve) => {
      const finish = (answer: unknown) => {
        kernel.statusChanged.disconnect(onStatus);
        resolve(answer);
      };
      const onStatus = () => {
        if (ENDED.includes(kernel.status)) finish(null);
      };
      kernel.statusChanged.connect(onStatus);
      const comm = kernel.createComm(COMM_TARGET);
      // A kernel without the extension closes the comm too, with nothing in it.
      comm.onClose = ({ content }) => {
        finish(content.data);
      };
      leaveQueue(kernel, comm)
        .then(() => comm.open({ ...question }))
        .catch(() => {
          finish(null);
        });
    });
  };
}

/** On a subshell, the answer does not wait for a running cell. */
async function leaveQueue(kernel: Kernel.IKernelConnection, comm: Kernel.IComm): Promise<void> {
  if (kernel.status !== 'busy' || !kernel.supportsSubshells) return;
  const handler = comm as { commsOverSubshells?: string; subshellStarted?: Promise<void> };
  if (handler.commsOverSubshells === 'disabled') handler.commsOverSubshells = 'perCommTarget';
  await handler.subshellStarted;
}
