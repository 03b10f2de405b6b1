/** Gives each notebook its traces and its links to the editors, for as long as it is open. */
import type { INotebookTracker, NotebookPanel } from '@jupyterlab/notebook';

import { Inspection } from './inspection';
import type { Settings } from './settings';
import { EditorLinks } from './source/editor-links';
import { NotebookTraces } from './traces/notebook-traces';

export class Inspections {
  private readonly byPanel = new WeakMap<NotebookPanel, Inspection>();
  private readonly byContext = new WeakMap<NotebookPanel['context'], NotebookTraces>();

  constructor(
    readonly tracker: INotebookTracker,
    private readonly settings: Settings,
  ) {
    tracker.forEach((panel) => this.of(panel));
    tracker.widgetAdded.connect((_, panel) => this.of(panel));
  }

  get current(): Inspection | undefined {
    const panel = this.tracker.currentWidget;
    return panel && !panel.isDisposed ? this.of(panel) : undefined;
  }

  of(panel: NotebookPanel): Inspection {
    const known = this.byPanel.get(panel);
    if (known) return known;
    const traces = this.byContext.get(panel.context) ?? new NotebookTraces(panel.context);
    const inspection = new Inspection(panel, traces);
    this.byContext.set(panel.context, traces);
    this.byPanel.set(panel, inspection);
    new EditorLinks(inspection, this.settings);
    return inspection;
  }
}
