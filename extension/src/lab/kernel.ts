/** Asks a notebook's kernel for what an output does not hold. */
import type { NotebookPanel } from '@jupyterlab/notebook';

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
      comm.open({ ...question });
    });
  };
}
