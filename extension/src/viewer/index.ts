/** The viewer's entry point. It knows nothing of Jupyter. */
import { Inquiry, withoutAnswer } from './answers/inquiry';
import { element, installStyle, setAttributes } from './dom';
import { parseViewModel, PayloadError, type ViewModel } from './model';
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
  const inquiry = options.inquiry ?? new Inquiry();
  const mounted = new AbortController();
  let drawn = draw(root, payload, options, inquiry);
  inquiry.onAnswer(() => {
    // The old viewer goes last, so that the layout worker outlives the change.
    const previous = drawn;
    const hadFocus = root.contains(document.activeElement);
    drawn = draw(root, payload, options, inquiry);
    previous.lifetime.abort();
    if (hadFocus) root.querySelector<HTMLElement>('.gi-headline')?.focus({ preventScroll: true });
  }, mounted.signal);
  return {
    select: (nodeId) => drawn.viewer?.select(nodeId, true),
    dispose: () => {
      mounted.abort();
      if (!options.inquiry) inquiry.stop();
      drawn.lifetime.abort();
      drawn.viewer = undefined;
      root.replaceChildren();
      root.remove();
    },
  };
}

/** The view of the inquiry's answer takes the payload's place. */
function draw(
  root: HTMLElement,
  payload: unknown,
  options: ViewerOptions,
  inquiry: Inquiry,
): { viewer: Viewer | undefined; lifetime: AbortController } {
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
  root.replaceChildren();
  if (root.ariaBusy) root.ariaBusy = 'true';
  try {
    const whole = inquiry.answered ?? parseViewModel(payload);
    const model = inquiry.isDismissed ? withoutAnswer(whole) : whole;
    if (model.nodes.length === 0) showMessage(emptyText(model), 'status');
    else viewer = new Viewer(root, model, options, inquiry, lifetime.signal, fail);
  } catch (error) {
    fail(error);
  }
  return { viewer, lifetime };
}

function emptyText({ name, error, summary, notes, answer }: ViewModel): string {
  const reasons = [error?.text ?? summary, error?.explanation, answer?.headline, ...notes];
  return [`${name} has no statements to draw.`, ...reasons.filter(Boolean)].join('\n');
}
