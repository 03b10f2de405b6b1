/** The viewer's entry point. It knows nothing of Jupyter. */
import { element, installStyle, setAttributes } from './dom';
import { parseViewModel, PayloadError } from './model';
import { STYLE } from './styles';
import { Viewer, type ViewerOptions } from './viewer';

export type { SelectedNode } from './graph/selected';
export type { Span } from './model';
export type { AskKernel } from './kernel';

export interface MountedViewer {
  /** Opens the groups around a node, selects it and centres it. The focus stays where it is. */
  select(nodeId: number | null): void;
  /** Removes the viewer, and frees its canvas and its share of the layout worker. */
  dispose(): void;
}

/** Draws an untrusted payload in `host`. Whatever goes wrong, the user gets a message. */
export function mountViewer(
  host: HTMLElement,
  payload: unknown,
  options: ViewerOptions = {},
): MountedViewer {
  installStyle('gi-viewer-style', STYLE);
  const root = host.appendChild(element('div', options.fill ? 'gi-viewer gi-fill' : 'gi-viewer'));
  const lifetime = new AbortController();
  const showMessage = (text: string, role: string) => {
    if (lifetime.signal.aborted) return;
    lifetime.abort();
    root.replaceChildren(setAttributes(element('div', 'gi-message', text), { role }));
    setAttributes(root, { 'data-visible-nodes': 0, 'aria-busy': false });
  };
  const fail = (error: unknown) => {
    const known = error instanceof PayloadError;
    showMessage(known ? error.message : `The graph could not be drawn. ${String(error)}`, 'alert');
  };

  let viewer: Viewer | undefined;
  try {
    const model = parseViewModel(payload);
    if (model.nodes.length > 0) {
      viewer = new Viewer(root, model, options, lifetime.signal, fail);
    } else {
      const { error, summary, notes } = model;
      const reasons = [error?.text ?? summary, error?.explanation, ...notes].filter(Boolean);
      showMessage([`${model.name} has no statements to draw.`, ...reasons].join('\n'), 'status');
    }
  } catch (error) {
    fail(error);
  }
  return {
    select: (nodeId) => viewer?.select(nodeId, true),
    dispose: () => {
      lifetime.abort();
      viewer = undefined;
      root.replaceChildren();
      root.remove();
    },
  };
}
