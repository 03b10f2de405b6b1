/** The analysis that was asked of one trace, and what came of it. It has no DOM. */
import * as v from 'valibot';

import { type Kernel, type Progress, reasonOf } from '../kernel';
import { parseViewModel, type ViewModel } from '../model';
import type { Analysis } from './analyses';

const view = v.looseObject({ version: v.number() });

interface Job {
  analysis: Analysis;
  /** None while it waits for its turn. */
  progress: Progress | undefined;
  control: AbortController;
}

export class Inquiry {
  job: Job | undefined;
  /** Why the last analysis gave no answer. */
  refusal: string | undefined;
  /** The view that came with the last answer. */
  answered: ViewModel | undefined;
  isDismissed = false;
  private isNews = false;
  private readonly events = new EventTarget();

  onChange(listener: () => void, signal: AbortSignal): void {
    this.events.addEventListener('change', listener, { signal });
  }

  onAnswer(listener: () => void, signal: AbortSignal): void {
    this.events.addEventListener('answer', listener, { signal });
  }

  /** It takes the place of one that is running. */
  async start(analysis: Analysis, kernel: Kernel): Promise<void> {
    this.job?.control.abort();
    const job: Job = { analysis, progress: undefined, control: new AbortController() };
    const onProgress = (progress: Progress) => {
      job.progress = progress;
      this.set(job);
    };
    this.set(job);
    const { signal } = job.control;
    try {
      const details = { analysis: analysis.name };
      const payload = await kernel.run('analysis', 0, view, details, onProgress, signal);
      if (signal.aborted) return;
      this.answered = parseViewModel(payload);
      this.set(undefined);
      this.present();
    } catch (error) {
      if (!signal.aborted) this.set(undefined, reasonOf(error));
    }
  }

  /** Also clears a refusal. */
  stop(): void {
    this.job?.control.abort();
    this.set(undefined);
  }

  dismiss(): void {
    this.isDismissed = true;
  }

  /** Has the viewers draw the answer, also one that was dismissed. */
  present(): void {
    [this.isDismissed, this.isNews] = [false, true];
    this.events.dispatchEvent(new Event('answer'));
  }

  /** Whether no viewer has opened at the answer yet. */
  takeNews(): boolean {
    const { isNews } = this;
    this.isNews = false;
    return isNews;
  }

  private set(job: Job | undefined, refusal?: string): void {
    [this.job, this.refusal] = [job, refusal];
    this.events.dispatchEvent(new Event('change'));
  }
}

export function withoutAnswer(model: ViewModel): ViewModel {
  const overlays = model.overlays.filter(({ name }) => !model.answer?.overlays.includes(name));
  return { ...model, overlays, answer: undefined };
}
