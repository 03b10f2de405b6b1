/** Runs Graphviz in one worker, which all viewers share and the last one to close ends. */
import type { Reply, Request } from './worker';

interface Job {
  resolve: (plain: string) => void;
  reject: (error: Error) => void;
}

const CACHE_SIZE = 2000;

class GraphvizWorker {
  private readonly jobs = new Map<number, Job>();
  private readonly worker: Promise<Worker>;
  private nextId = 0;
  private url = '';
  stopped = false;

  constructor() {
    // The script is most of the bundle, so JupyterLab loads it only when a graph is drawn.
    this.worker = import('inline:layout-worker').then(({ default: source }) => {
      this.url = URL.createObjectURL(new Blob([source], { type: 'text/javascript' }));
      const worker = new Worker(this.url, { name: 'graph-inspector layout' });
      worker.onmessage = ({ data }: MessageEvent<Reply>) => {
        // WebAssembly that has failed once cannot be trusted with the next graph.
        if ('error' in data) this.stop(data.error);
        else this.jobs.get(data.id)?.resolve(data.plain);
        this.jobs.delete(data.id);
      };
      worker.onerror = (event) => {
        this.stop(event.message || 'the browser did not start the layout worker');
      };
      return worker;
    });
  }

  run(dot: string): Promise<string> {
    const request: Request = { id: this.nextId++, dot };
    return new Promise((resolve, reject) => {
      this.jobs.set(request.id, { resolve, reject });
      this.worker.then(
        (worker) => {
          worker.postMessage(request);
        },
        (error: unknown) => {
          this.stop(String(error));
        },
      );
    });
  }

  stop(reason: string): void {
    this.stopped = true;
    for (const job of this.jobs.values()) job.reject(new Error(reason));
    this.jobs.clear();
    this.worker.then(
      (worker) => {
        worker.terminate();
        URL.revokeObjectURL(this.url);
      },
      () => undefined,
    );
  }
}

let shared: GraphvizWorker | undefined;
let users = 0;

/** Gives a function from DOT to `plain` output, which works until `lifetime` is aborted. */
export function connectGraphviz(lifetime: AbortSignal): (dot: string) => Promise<string> {
  // Opening a group changes only the DOT of that group and of those around it.
  const cache = new Map<string, string>();
  users++;
  lifetime.addEventListener('abort', () => {
    if (--users === 0) shared?.stop('the viewer was closed');
  });
  return async (dot) => {
    lifetime.throwIfAborted();
    if (!shared || shared.stopped) shared = new GraphvizWorker();
    const plain = cache.get(dot) ?? (await shared.run(dot));
    if (cache.size >= CACHE_SIZE) cache.clear();
    cache.set(dot, plain);
    return plain;
  };
}
