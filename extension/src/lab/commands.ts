/** The commands of the palette, the cell toolbar and the sidebar's buttons. */
import type { JupyterFrontEnd } from '@jupyterlab/application';
import type { ICommandPalette } from '@jupyterlab/apputils';
import type { INotebookTracker } from '@jupyterlab/notebook';

import { graphIcon } from './icons';
import type { Settings } from './settings';
import { canTrace, isPythonCell, traceActiveCell } from './trace-cell';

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
