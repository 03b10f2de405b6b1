/** A node's values and gradients, which the kernel computes again when the section is opened. */
import { type Described, described, type Summary } from '../answers/summary';
import { element, prose, setAttributes } from '../dom';
import type { Exploration } from '../exploration';
import { ancestors, type Item } from '../graph/item';
import { canStep, iterationNumber } from '../graph/iterations';
import { type Kernel, type Progress, reasonOf } from '../kernel';
import { clamp } from '../layout/geometry';
import { arrayView } from './array-view';
import { ProgressLine } from './progress';

export function hasValues(item: Item): boolean {
  return item.kind !== 'chunk' && !item.is_run && Boolean(item.meta || item.params.length);
}

export class Values {
  readonly node: HTMLDetailsElement;
  private readonly iteration = element('span', 'gi-aside');
  private readonly arrays = setAttributes(element('select', 'gi-code'), { 'aria-label': 'Array' });
  private readonly picker = element('div', 'gi-slice gi-code');
  private readonly content = element('div', 'gi-arrays');
  private readonly progress: ProgressLine;
  private job: AbortController | undefined;
  /** The question whose answer is on show, or on its way. */
  private asked = '';
  private index: number[] | null = null;
  private leading = '';

  constructor(
    private readonly item: Item,
    private readonly exploration: Exploration,
    private readonly kernel: Kernel,
  ) {
    this.progress = new ProgressLine(() => (this.node.open = false));
    const summary = element('summary', 'gi-section-name', 'Values', this.iteration);
    const choices = element('div', 'gi-array-choices', this.arrays, this.picker);
    this.node = element('details', 'gi-values', summary, choices, this.progress.node, this.content);
    this.arrays.hidden = this.picker.hidden = this.progress.node.hidden = true;
    this.node.addEventListener('toggle', () => {
      if (this.node.open) this.update();
      else this.stop();
    });
    this.arrays.addEventListener('change', () => {
      this.index = null;
      this.update();
    });
  }

  /** Follows the steppers. */
  update(): void {
    const { item, exploration } = this;
    const loops = ancestors(item).filter(canStep);
    const numbers = loops.map((loop) => iterationNumber(loop, exploration.steps.get(loop) ?? 0));
    this.iteration.textContent = numbers.length > 0 ? ` in iteration ${numbers.join(', ')}` : '';
    const array = Math.max(this.arrays.selectedIndex, 0);
    const details = { indices: exploration.indicesOf(item), array, index: this.index };
    if (!this.node.open || JSON.stringify(details) === this.asked) return;
    this.stop();
    this.asked = JSON.stringify(details);
    const { signal } = (this.job = new AbortController());
    const onProgress = (progress?: Progress) => {
      this.progress.show('Computing', progress);
    };
    onProgress();
    this.setBusy(true);
    this.kernel
      .run('values', item.id, described, details, onProgress, signal)
      .then((answer) => {
        if (!signal.aborted) this.show(answer);
      })
      .catch((error: unknown) => {
        if (signal.aborted) return;
        this.content.replaceChildren(element('div', 'gi-muted', ...prose(reasonOf(error))));
        this.setBusy(false);
      });
  }

  stop(): void {
    this.job?.abort();
    this.asked = '';
  }

  private setBusy(isBusy: boolean): void {
    this.progress.node.hidden = !isBusy;
    this.node.ariaBusy = String(isBusy);
  }

  private show({ names, value, gradient }: Described): void {
    const { arrays, content, node } = this;
    const isFirst = !content.querySelector('.gi-array');
    if (arrays.length !== names.length) {
      arrays.replaceChildren(...names.map(() => element('option', '')));
    }
    names.forEach((name, i) => Object.assign(arrays.options[i] ?? {}, { text: name }));
    arrays.hidden = names.length < 2;
    this.showPicker(value);
    content.replaceChildren(
      value ? arrayView(value) : element('div', 'gi-muted', 'It has no array to show.'),
      ...(gradient ? [element('div', 'gi-section-name', 'Gradient'), arrayView(gradient)] : []),
    );
    this.setBusy(false);
    if (isFirst) node.parentElement?.scrollTo({ top: node.offsetTop - 6 });
  }

  /** A field for each leading axis. They stay from one answer to the next, and keep the focus. */
  private showPicker(value: Summary | null): void {
    const index = value?.slice?.index ?? [];
    const sizes = value?.shape.slice(0, index.length) ?? [];
    this.picker.hidden = sizes.every((size) => size === 1);
    if (sizes.join() !== this.leading) {
      this.leading = sizes.join();
      const fields = sizes.flatMap((size, axis) => [this.field(size, axis), ', ']);
      this.picker.replaceChildren(element('span', 'gi-muted', 'slice'), '[', ...fields, ':, :]');
    }
    this.fields.forEach((field, axis) => (field.value = String(index[axis])));
  }

  private get fields(): HTMLInputElement[] {
    return [...this.picker.querySelectorAll('input')];
  }

  private field(size: number, axis: number): HTMLElement {
    const field = setAttributes(element('input', ''), {
      ...{ type: 'number', min: 0, max: size - 1 },
      ...{ 'aria-label': `Index on axis ${axis}`, title: `From 0 to ${size - 1}` },
    });
    const pick = () => {
      for (const each of this.fields) {
        each.value = String(clamp(parseInt(each.value, 10) || 0, 0, Number(each.max)));
      }
      this.index = this.fields.map(({ value }) => Number(value));
      this.update();
    };
    field.addEventListener('change', pick);
    // In a notebook, Enter does not get as far as committing the field.
    field.addEventListener('keydown', ({ key }) => {
      if (key === 'Enter') pick();
    });
    return field;
  }
}
