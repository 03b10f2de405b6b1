/** The worker's script: Graphviz, compiled to WebAssembly. */
import { Graphviz } from '@hpcc-js/wasm-graphviz';

export interface Request {
  id: number;
  dot: string;
}

export type Reply = { id: number; plain: string } | { id: number; error: string };

const loading = Graphviz.load();

async function answer({ id, dot }: Request): Promise<Reply> {
  try {
    return { id, plain: (await loading).layout(dot, 'plain', 'dot') };
  } catch (error) {
    return { id, error: String(error) };
  }
}

self.onmessage = ({ data }: MessageEvent<Request>) => {
  void answer(data).then((reply) => {
    self.postMessage(reply);
  });
};
