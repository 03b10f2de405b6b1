/** Chooses the iteration of a loop that the graph shows. */
import type { Controls } from '../controls';
import { element, iconButton, setAttributes } from '../dom';
import type { Item } from '../graph/item';
import { iterationNumber, offsetOfNumber, type Steps } from '../graph/iterations';
import { title } from '../graph/words';
import { ICONS } from '../icons';
import { clamp } from '../layout/geometry';

export class Stepper {
  readonly node: HTMLElement;
  private readonly field = element('input', '');

  constructor(
    private readonly loop: Item,
    controls: Controls,
  ) {
    const { field } = this;
    const last = (loop.count ?? 1) - 1;
    const ends = [iterationNumber(loop, 0), iterationNumber(loop, last)].sort((a, b) => a - b);
    setAttributes(field, {
      ...{ inputmode: 'numeric', placeholder: 'all', 'aria-label': 'Iteration' },
      title: `From ${ends.join(' to ')}, or empty for all`,
    });
    const go = () => {
      const number = parseInt(field.value, 10);
      controls.step(loop, isNaN(number) ? undefined : clamp(offsetOfNumber(loop, number), 0, last));
    };
    field.addEventListener('change', go);
    // In a notebook, Enter does not get as far as committing the field.
    field.addEventListener('keydown', ({ key }) => {
      if (key === 'Enter') go();
    });
    const arrow = (label: string, path: string, by: number) =>
      iconButton(label, path, () => {
        controls.stepBy(loop, by);
      });
    this.node = element(
      'div',
      'gi-stepper',
      element('span', 'gi-code', title(loop)),
      arrow('Previous iteration', ICONS.previous, -1),
      field,
      arrow('Next iteration', ICONS.next, 1),
    );
    setAttributes(this.node, { role: 'group', 'aria-label': title(loop) });
  }

  update(steps: Steps): void {
    const offset = steps.get(this.loop);
    this.field.value = offset === undefined ? '' : String(iterationNumber(this.loop, offset));
  }
}
