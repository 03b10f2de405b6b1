/** A line that tells how far a job of the kernel has come, with a button to stop it. */
import { button, element, setAttributes } from '../dom';
import type { Progress } from '../kernel';

export class ProgressLine {
  readonly node: HTMLElement;
  private readonly text = element('span', 'gi-cut');
  private readonly percent = element('span', 'gi-muted');
  private readonly meter = element('div', 'gi-meter');

  constructor(onStop: () => void) {
    const stop = button('gi-button', onStop, 'Stop');
    setAttributes(this.meter, { role: 'progressbar' });
    this.node = element('div', 'gi-progress', this.text, this.percent, stop, this.meter);
  }

  /** `doing` holds until the kernel names the work itself. */
  show(doing: string, progress: Progress | undefined): void {
    const text = progress ? `${progress.title || doing}…` : 'Waiting for the kernel…';
    const percent = progress?.share == null ? null : String(Math.round(100 * progress.share));
    this.text.textContent = this.meter.ariaLabel = text;
    this.percent.textContent = percent && `${percent}%`;
    this.meter.ariaValueNow = percent;
    this.meter.style.setProperty('--gi-share', `${percent ?? 0}%`);
  }
}
