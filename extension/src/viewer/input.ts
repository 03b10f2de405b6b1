/** What clicks and keys do. */
import type { Stage } from './canvas/stage';
import { isGroup, type Item } from './graph/item';
import { TEXT_LEFT } from './layout/caption';
import { boxAt, boxFor } from './layout/scene';
import type { Commands } from './panels/bars';

export interface Controls extends Commands {
  selected: () => Item | undefined;
  select: (item: Item | undefined) => void;
  toggle: (group: Item) => void;
}

const PAN_STEP = 80;
const PAN_KEYS: Record<string, [right: number, down: number]> = {
  ArrowLeft: [PAN_STEP, 0],
  ArrowRight: [-PAN_STEP, 0],
  ArrowUp: [0, PAN_STEP],
  ArrowDown: [0, -PAN_STEP],
};

export function bindPointer(
  body: HTMLElement,
  stage: Stage,
  controls: Controls,
  signal: AbortSignal,
): void {
  // Selecting may move the picture and open the details under the pointer, so
  // a double click acts on what its first click hit.
  let firstHit: Item | undefined;
  const onClick = (event: MouseEvent) => {
    if (event.detail === 2 && firstHit) controls.toggle(firstHit);
    if (event.detail > 1) return;
    firstHit = undefined;
    if (!stage.scene || !event.composedPath().includes(stage.node)) return;
    stage.outline.node.focus({ preventScroll: true });
    const point = stage.camera.locate(event);
    const box = boxAt(stage.scene, point);
    const group = box && isGroup(box.item) ? box.item : undefined;
    const onArrow = box && group && point.x - box.x < TEXT_LEFT;
    firstHit = onArrow ? undefined : group;
    if (onArrow) controls.toggle(group);
    else controls.select(box?.item);
  };
  body.addEventListener('click', onClick, { signal });
}

/** The keys of an ARIA tree, and some for the camera. */
export function bindKeys(stage: Stage, controls: Controls, signal: AbortSignal): void {
  const onKey = (event: KeyboardEvent) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const action = actionFor(event, stage, controls);
    if (!action) return;
    event.preventDefault();
    event.stopPropagation();
    action();
  };
  stage.outline.node.addEventListener('keydown', onKey, { signal });
}

function actionFor(
  { key, shiftKey }: KeyboardEvent,
  { scene, camera, outline }: Stage,
  controls: Controls,
): (() => void) | undefined {
  if (!scene) return undefined;
  const pan = PAN_KEYS[key];
  if (shiftKey && pan) return camera.panBy.bind(camera, ...pan);
  // Shift+Enter belongs to the notebook.
  if (shiftKey && key === 'Enter') return undefined;

  const items = [...scene.boxes.keys()];
  const box = boxFor(scene, controls.selected());
  const index = box ? items.indexOf(box.item) : -1;
  const goTo = (item: Item | null | undefined) => () => {
    if (item?.parent) controls.select(item);
  };
  const toggle = () => {
    if (box && isGroup(box.item)) controls.toggle(box.item);
  };
  const leave = () => {
    if (box) controls.select(undefined);
    else outline.node.blur();
  };
  const actions: Record<string, () => void> = {
    ArrowDown: goTo(items[index + 1]),
    ArrowUp: goTo(box ? items[index - 1] : items.at(-1)),
    ArrowRight: box?.open ? goTo(box.item.children[0]) : toggle,
    ArrowLeft: box?.open ? toggle : goTo(box?.item.parent),
    Home: goTo(items[0]),
    End: goTo(items.at(-1)),
    Enter: toggle,
    ' ': toggle,
    Escape: leave,
    '+': controls.zoomIn,
    '=': controls.zoomIn,
    '-': controls.zoomOut,
    f: controls.fit,
    g: controls.gradients,
    '0': controls.reset,
  };
  return actions[key];
}
