/** Overhears the nodes that viewers fetch from the kernel, so that these have links too. */
import type { NotebookPanel } from '@jupyterlab/notebook';
import { Signal } from '@lumino/signaling';

import type { AskKernel } from '../../viewer';
import { askKernelOf } from '../kernel';
import { nodesIn, type SourceNode } from './trace';

export const nodesServed = new Signal<object, { traceId: string; nodes: SourceNode[] }>({});

export function askAndOverhear(notebook: () => NotebookPanel | undefined): AskKernel {
  const ask = askKernelOf(notebook);
  return async (question, heard) => {
    const answer = await ask(question, heard);
    const nodes = nodesIn(answer);
    if (nodes.length > 0) nodesServed.emit({ traceId: question.trace, nodes });
    return answer;
  };
}
