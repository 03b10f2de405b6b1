/** Draws a trace as a cell's output. */
import type { INotebookTracker } from '@jupyterlab/notebook';
import type { IRenderMime } from '@jupyterlab/rendermime-interfaces';
import { Widget } from '@lumino/widgets';

import { type MountedViewer, mountViewer } from '../viewer';
import { askAndOverhear } from './traces/served-nodes';

export const MIME_TYPE = 'application/vnd.graph-inspector+json';

class GraphRenderer extends Widget implements IRenderMime.IRenderer {
  private viewer: MountedViewer | undefined;

  constructor(private readonly notebooks: INotebookTracker | null) {
    super();
  }

  renderModel(model: IRenderMime.IMimeModel): Promise<void> {
    this.viewer?.dispose();
    const ask = askAndOverhear(() => this.notebooks?.find(({ node }) => node.contains(this.node)));
    this.viewer = mountViewer(this.node, model.data[MIME_TYPE], { ask });
    return Promise.resolve();
  }

  override dispose(): void {
    this.viewer?.dispose();
    super.dispose();
  }
}

export const rendererFactory = (
  notebooks: INotebookTracker | null,
): IRenderMime.IRendererFactory => ({
  // The viewer validates its payload and treats all of it as text, so untrusted notebooks may use it.
  safe: true,
  mimeTypes: [MIME_TYPE],
  // Lower wins: this outranks widgets (-10) and the SVG in the same output.
  defaultRank: -20,
  createRenderer: () => new GraphRenderer(notebooks),
});
