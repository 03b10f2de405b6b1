/** What each `GraphWidget` sends: a loader for the viewer, which the kernel sends only once. */
import type { AnyModel, AnyWidget } from '@anywidget/types';

import type * as View from './view';

type Model = AnyModel<View.Traits>;

/** Every widget gets its own copy of this module, so they share the viewer on the global object. */
const KEY = Symbol.for('graph-inspector.scripts.1');
const loaded = ((globalThis as { [KEY]?: Map<string, Promise<typeof View>> })[KEY] ??= new Map<
  string,
  Promise<typeof View>
>());

/** For front ends that give a widget no access to other widgets. */
function scriptFromKernel(model: Model): Promise<string> {
  return new Promise((resolve) => {
    const hear = (message: { script?: unknown } | null) => {
      if (typeof message?.script !== 'string') return;
      model.off('msg:custom', hear);
      resolve(message.script);
    };
    model.on('msg:custom', hear);
    model.send({ ask: 'script' });
  });
}

async function scriptOf(model: Model): Promise<string> {
  try {
    const carrier = await model.widget_manager.get_model<{ source: string }>(
      model.get('_script').model,
    );
    return carrier.get('source');
  } catch {
    return scriptFromKernel(model);
  }
}

async function importScript(source: string): Promise<typeof View> {
  const url = URL.createObjectURL(new Blob([source], { type: 'text/javascript' }));
  try {
    return (await import(url)) as typeof View;
  } finally {
    URL.revokeObjectURL(url);
  }
}

async function viewerOf(model: Model): Promise<typeof View> {
  const { digest } = model.get('_script');
  // Only the import is shared. A widget whose kernel is gone must not hold up the others.
  const source = loaded.has(digest) ? '' : await scriptOf(model);
  const viewer = loaded.get(digest) ?? importScript(source);
  loaded.set(digest, viewer);
  return viewer;
}

const widget: AnyWidget<View.Traits> = {
  async render({ model, el }) {
    return (await viewerOf(model)).render(model, el);
  },
};

export default widget;
