/** Asks a notebook's kernel for what an output does not hold. */
import type { NotebookPanel } from '@jupyterlab/notebook';
import type { Kernel } from '@jupyterlab/services';

import type { AskKernel } from '../viewer';
import type { Question } from '../viewer/kernel';

/** The same names are in inspector/notebook/questions.py. */
const TARGETS = { questions: 'graph-inspector.questions', jobs: 'graph-inspector.jobs' };
const ENDED = ['dead', 'restarting', 'autorestarting', 'terminating'];

interface Subshells {
  commsOverSubshells?: string;
  subshellStarted?: Promise<void>;
}

/** The jobs that have no answer yet, by their ids. */
const jobs = new Map<unknown, { kernel: Kernel.IKernelConnection; hasBegun: boolean }>();

export function askKernelOf(notebook: () => NotebookPanel | undefined): AskKernel {
  return async (question, heard) => {
    const kernel = jobs.get(question.job)?.kernel ?? notebook()?.sessionContext.session?.kernel;
    if (!kernel || kernel.isDisposed || ENDED.includes(kernel.status)) return null;
    if (heard) return runJob(kernel, question, heard);
    // Without subshells, nothing else reaches a kernel that is at work.
    if (question.ask === 'stop' && !kernel.supportsSubshells && jobs.get(question.job)?.hasBegun) {
      await kernel.interrupt();
    }
    const comm = kernel.createComm(TARGETS.questions);
    return exchange(kernel, comm, question, leaveQueue(kernel, comm));
  };
}

/** A job takes its turn among the cells, where the kernel shows as busy and can be interrupted. */
function runJob(
  kernel: Kernel.IKernelConnection,
  question: Question,
  heard: (news: unknown) => void,
): Promise<unknown> {
  const job = { kernel, hasBegun: false };
  const comm = kernel.createComm(TARGETS.jobs);
  (comm as Subshells).commsOverSubshells = 'disabled';
  comm.onMsg = ({ content }) => {
    job.hasBegun = true;
    heard(content.data);
  };
  jobs.set(question.job, job);
  return exchange(kernel, comm, question, Promise.resolve()).finally(() =>
    jobs.delete(question.job),
  );
}

function exchange(
  kernel: Kernel.IKernelConnection,
  comm: Kernel.IComm,
  question: Question,
  ready: Promise<void>,
): Promise<unknown> {
  return new Promise((resolve) => {
    const finish = (answer: unknown) => {
      kernel.statusChanged.disconnect(onStatus);
      kernel.disposed.disconnect(onStatus);
      resolve(answer);
    };
    const onStatus = () => {
      if (kernel.isDisposed || ENDED.includes(kernel.status)) finish(null);
    };
    kernel.statusChanged.connect(onStatus);
    kernel.disposed.connect(onStatus);
    // A kernel without the extension closes the comm too, with nothing in it.
    comm.onClose = ({ content }) => {
      finish(content.data);
    };
    ready
      .then(() => comm.open({ ...question }))
      .catch(() => {
        finish(null);
      });
  });
}

/** On a subshell, the answer does not wait for a running cell or job. */
async function leaveQueue(kernel: Kernel.IKernelConnection, comm: Kernel.IComm): Promise<void> {
  // The status reads idle once a subshell has answered, whatever the main shell is doing.
  const isBusy = kernel.status === 'busy' || [...jobs.values()].some((j) => j.kernel === kernel);
  if (!isBusy || !kernel.supportsSubshells) return;
  const handler = comm as Subshells;
  if (handler.commsOverSubshells === 'disabled') handler.commsOverSubshells = 'perCommTarget';
  await handler.subshellStarted;
}
