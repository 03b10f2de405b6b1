/** Draws a `GraphWidget`, and keeps its `selected` trait and its viewer in step. */
import type { AnyModel } from '@anywidget/types';
import * as v from 'valibot';

import { type AskKernel, type MountedViewer, mountViewer } from '../viewer';

export interface Traits {
  view: unknown;
  selected: number | null;
  /** The hidden widget that carries this module, and the module's hash. */
  _script: { model: string; digest: string };
}

const reply = v.object({ question: v.unknown(), answer: v.unknown() });
const progress = v.object({ question: v.object({ job: v.string() }), news: v.unknown() });

/** Returns the function that takes the view down. */
export function render(model: AnyModel<Traits>, host: HTMLElement): () => void {
  let viewer: MountedViewer | undefined;
  // What the viewer last reported: a change of the trait to this value is only its echo.
  let reported: number | null = null;
  const onSelect = (nodeId: number | null) => {
    reported = nodeId;
    // A viewer that is being mounted reports the page's selection before it has heard Python's.
    if (!viewer || nodeId === model.get('selected')) return;
    model.set('selected', nodeId);
    model.save_changes();
  };
  const select = () => {
    if (model.get('selected') !== reported) viewer?.select(model.get('selected'));
  };

  const waiting = new Map<string, ((answer: unknown) => void)[]>();
  const listeners = new Map<unknown, (news: unknown) => void>();
  const ask: AskKernel = (question, heard) =>
    new Promise((resolve) => {
      const key = JSON.stringify(question);
      if (heard) listeners.set(question.job, heard);
      model.send(question);
      waiting.set(key, [...(waiting.get(key) ?? []), resolve]);
    }).finally(() => heard && listeners.delete(question.job));
  const hear = (message: unknown) => {
    if (v.is(progress, message)) listeners.get(message.question.job)?.(message.news);
    if (!v.is(reply, message)) return;
    const key = JSON.stringify(message.question);
    for (const resolve of waiting.get(key) ?? []) resolve(message.answer);
    waiting.delete(key);
  };

  const mount = () => {
    const previous = viewer;
    viewer = undefined;
    viewer = mountViewer(host, model.get('view'), { onSelect, ask });
    previous?.dispose();
    if (model.get('selected') === null) onSelect(reported);
    else select();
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
}
