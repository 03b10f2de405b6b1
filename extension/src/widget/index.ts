/** The front end of `GraphWidget`. */
import type { AnyWidget } from '@anywidget/types';

import { type MountedViewer, mountViewer } from '../viewer';

interface Traits {
  view: unknown;
  selected: number | null;
}

const widget: AnyWidget<Traits> = {
  render({ model, el }) {
    let viewer: MountedViewer | undefined;
    // What the viewer last reported: a change of the trait to this value is only its echo.
    let reported: number | null = null;
    const onSelect = (nodeId: number | null) => {
      if (nodeId === reported) return;
      reported = nodeId;
      model.set('selected', nodeId);
      model.save_changes();
    };
    const select = () => {
      if (model.get('selected') !== reported) viewer?.select(model.get('selected'));
    };
    const mount = () => {
      viewer?.dispose();
      viewer = mountViewer(el, model.get('view'), { onSelect });
      select();
    };
    mount();
    model.on('change:view', mount);
    model.on('change:selected', select);
    return () => {
      model.off('change:view', mount);
      model.off('change:selected', select);
      viewer?.dispose();
    };
  },
};

export default widget;
