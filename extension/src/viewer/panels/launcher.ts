/** The buttons that start an analysis, and the line that tells how it goes or why it did not. */
import { ANALYSES, type Analysis } from '../answers/analyses';
import type { Inquiry } from '../answers/inquiry';
import { button, element, icon, iconButton, prose, setAttributes } from '../dom';
import { ICONS } from '../icons';
import type { Kernel } from '../kernel';
import { attachMenu, type Choice } from './menu';
import { ProgressLine } from './progress';
import { toggle } from './toolbar';

export class Launcher {
  /** A row of their own in a panel, and one menu under a cell. */
  readonly buttons: HTMLElement[];
  readonly status = element('div', 'gi-inquiry');
  private readonly progress: ProgressLine;

  constructor(
    private readonly inquiry: Inquiry,
    private readonly kernel: Kernel,
    isRow: boolean,
    lifetime: AbortSignal,
  ) {
    this.progress = new ProgressLine(inquiry.stop.bind(inquiry));
    this.buttons = isRow ? [this.row()] : this.menu();
    inquiry.onChange(this.update.bind(this), lifetime);
    this.update();
  }

  private menu(): HTMLElement[] {
    const opener = toggle('Analyse', 'Find NaNs, profile, or compare', ICONS.analyse);
    return [opener, attachMenu(opener, () => ANALYSES.map(this.choice))];
  }

  private row(): HTMLElement {
    const labels = new Set(ANALYSES.map((analysis) => analysis.button));
    const parts = [...labels].flatMap((label) => {
      const [first, ...others] = ANALYSES.filter((analysis) => analysis.button === label);
      if (!first) return [];
      const isMenu = others.length > 0;
      const run = isMenu ? undefined : this.choice(first).run;
      const opener = button('gi-button', run, label, isMenu && icon(ICONS.collapse));
      opener.title = first.hint;
      const choices = () => [first, ...others].map(this.choice);
      return isMenu ? [opener, attachMenu(opener, choices)] : [opener];
    });
    const row = element('div', 'gi-launcher', ...parts);
    return setAttributes(row, { role: 'group', 'aria-label': 'Analyses' });
  }

  private readonly choice = (analysis: Analysis): Choice => ({
    label: analysis.label,
    run: () => void this.inquiry.start(analysis, this.kernel),
  });

  private update(): void {
    const { inquiry, status, progress } = this;
    const { job, refusal } = inquiry;
    status.hidden = !job && !refusal;
    if (job) {
      progress.show(job.analysis.doing, job.progress);
      if (!status.contains(progress.node)) status.replaceChildren(progress.node);
    } else if (refusal) {
      const text = setAttributes(element('div', '', ...prose(refusal)), { role: 'alert' });
      const close = iconButton('Dismiss', ICONS.close, inquiry.stop.bind(inquiry));
      status.replaceChildren(element('div', 'gi-notice gi-refusal', text, close));
    } else status.replaceChildren();
  }
}
