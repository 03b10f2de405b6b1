/** The front end of `GraphWidget`. */
import type { AnyWidget } from '@anywidget/types';
import * as v from 'valibot';

import { type AskKernel, type MountedViewer, mountViewer } from '../viewer';

interface Traits {
  view: unknown;
  selected: number | null;
}

const reply = v.object({ question: v.object({ node: v.number() }), answer: v.unknown() });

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
    // Only the latest question matters: the details show one node.
    let waiting: { node: number; resolve: (answer: unknown) => void } | undefined;
    const ask: AskKernel = (question) =>
      new Promise((resolve) => {
        waiting = { node: question.node, resolve };
        model.send(question);
      });
    const hear = (message: unknown) => {
      if (v.is(reply, message) && message.question.node === waiting?.node) {
        waiting.resolve(message.answer);
      }
    };
    const select = () => {
      if (model.get('selected') !== reported) viewer?.select(model.get('selected'));
    };
    const mount = () => {
      viewer?.dispose();
      viewer = mountViewer(el, model.get('view'), { onSelect, ask });
      select();
    };
    mount();
    model.on('change:view', mount);
    model.on('change:selected', select);
    model.on('msg:custom', hear);
    return () => {
      model.off('msg:custom', hear);
      model.off('change:view', mount);
      model.off('change:selected', select);
      viewer?.dispose();
    };
  },
};

export default widget;
