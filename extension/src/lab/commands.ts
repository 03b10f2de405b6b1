/** The commands of the palette, the cell toolbar and the sidebar's buttons. */
import type { JupyterFrontEnd } from '@jupyterlab/application';
import type { ICommandPalette } from '@jupyterlab/apputils';
import type { INotebookTracker } from '@jupyterlab/notebook';

import { type Analysis, ANALYSES } from '../viewer/answers/analyses';
import { Kernel } from '../viewer/kernel';
import { graphIcon } from './icons';
import type { Inspections } from './inspections';
import type { Settings } from './settings';
import { canTrace, isPythonCell, traceActiveCell } from './trace-cell';
import { askAndOverhear } from './traces/served-nodes';

export const SIDEBAR_ID = 'graph-inspector-sidebar';
export const CATEGORY = 'Graph Inspector';

export const COMMANDS = {
  traceCell: 'graph-inspector:trace-cell',
  showSidebar: 'graph-inspector:show-sidebar',
  toggleHints: 'graph-inspector:toggle-shape-hints',
  openInMainArea: 'graph-inspector:open-in-main-area',
} as const;

export function addCommands(
  { commands, shell }: JupyterFrontEnd,
  tracker: INotebookTracker,
  settings: Settings,
  palette: ICommandPalette | null,
): void {
  commands.addCommand(COMMANDS.traceCell, {
    label: 'Trace this cell',
    caption: 'Trace this cell',
    icon: ({ isPalette }) => (isPalette ? undefined : graphIcon),
    isVisible: () => isPythonCell(tracker.currentWidget),
    isEnabled: () => canTrace(tracker.currentWidget),
    execute: () => tracker.currentWidget && traceActiveCell(tracker.currentWidget),
  });
  commands.addCommand(COMMANDS.showSidebar, {
    label: 'Show the graph sidebar',
    execute: () => {
      shell.activateById(SIDEBAR_ID);
    },
  });
  commands.addCommand(COMMANDS.toggleHints, {
    label: 'Show shape hints',
    isToggled: () => settings.get('shapeHints'),
    execute: () => settings.toggle('shapeHints'),
  });
  tracker.activeCellChanged.connect(() => {
    commands.notifyCommandChanged(COMMANDS.traceCell);
  });
  settings.changed.connect(() => {
    commands.notifyCommandChanged(COMMANDS.toggleHints);
  });
  for (const command of [COMMANDS.traceCell, COMMANDS.showSidebar, COMMANDS.toggleHints]) {
    palette?.addItem({ command, category: CATEGORY, args: { isPalette: true } });
  }
}

/** One command for each analysis, on the trace that the sidebar shows. */
export function addAnalysisCommands(
  { commands, shell }: JupyterFrontEnd,
  inspections: Inspections,
  palette: ICommandPalette | null,
): void {
  const start = (analysis: Analysis) => {
    const inspection = inspections.current;
    const trace = inspection?.shown;
    if (!inspection || !trace) return;
    shell.activateById(SIDEBAR_ID);
    const ask = askAndOverhear(() => inspection.panel);
    void trace.inquiry.start(analysis, new Kernel(trace.id, ask));
  };
  for (const analysis of ANALYSES) {
    const command = `graph-inspector:${analysis.name}`;
    commands.addCommand(command, {
      label: analysis.label,
      caption: analysis.hint,
      isEnabled: () => Boolean(inspections.current?.shown),
      execute: start.bind(null, analysis),
    });
    palette?.addItem({ command, category: CATEGORY });
  }
}
