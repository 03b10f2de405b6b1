/** Opens graphs beside their notebook, and brings them back after a reload. */
import type { ILabShell, ILayoutRestorer, JupyterFrontEnd } from '@jupyterlab/application';
import { type ICommandPalette, MainAreaWidget, WidgetTracker } from '@jupyterlab/apputils';
import * as v from 'valibot';

import { CATEGORY, COMMANDS, SIDEBAR_ID } from './commands';
import type { Inspection } from './inspection';
import type { Inspections } from './inspections';
import { GraphPanel } from './panels/graph-panel';

const RESTORE = 'graph-inspector:restore-graph';
const saved = v.object({ path: v.string(), cellId: v.string(), index: v.number() });

export function addMainAreaGraphs(
  { commands }: JupyterFrontEnd,
  shell: ILabShell,
  inspections: Inspections,
  restorer: ILayoutRestorer | null,
  palette: ICommandPalette | null,
): void {
  const panels = new WidgetTracker<MainAreaWidget<GraphPanel>>({ namespace: 'graph-inspector' });

  const open = (inspection: Inspection, cellId: string, index: number) => {
    const known = panels.find(
      ({ content }) =>
        content.inspection === inspection && content.cellId === cellId && content.index === index,
    );
    if (known) return known;
    const panel = new MainAreaWidget({ content: new GraphPanel(inspection, cellId, index) });
    const notebook = inspection.panel;
    notebook.disposed.connect(panel.dispose.bind(panel), panel);
    notebook.context.pathChanged.connect(() => void panels.save(panel), panel);
    // Later graphs join the first as tabs, and leave the notebook its room.
    const other = panels.currentWidget;
    shell.add(panel, 'main', {
      ref: (other ?? notebook).id,
      mode: other ? 'tab-after' : 'split-right',
    });
    void panels.add(panel);
    return panel;
  };

  commands.addCommand(COMMANDS.openInMainArea, {
    label: 'Open the graph in the main area',
    isEnabled: () => Boolean(inspections.current?.shown),
    execute: () => {
      const inspection = inspections.current;
      const entry = inspection?.traces.entries.find(({ trace }) => trace === inspection.shown);
      if (!inspection || !entry) return;
      const index = inspection.traces.heldBy(entry.cell.id).indexOf(entry.trace);
      shell.activateById(open(inspection, entry.cell.id, index).id);
      const isOpenAt = (side: 'left' | 'right') =>
        [...shell.widgets(side)].some(({ id, isVisible }) => id === SIDEBAR_ID && isVisible);
      if (isOpenAt('left')) shell.collapseLeft();
      if (isOpenAt('right')) shell.collapseRight();
    },
  });
  palette?.addItem({ command: COMMANDS.openInMainArea, category: CATEGORY });

  commands.addCommand(RESTORE, {
    execute: (args) => {
      const { path, cellId, index } = v.parse(saved, args);
      const notebook = inspections.tracker.find(({ context }) => context.path === path);
      if (notebook) open(inspections.of(notebook), cellId, index);
    },
  });
  void restorer?.restore(panels, {
    command: RESTORE,
    args: ({ content: { inspection, cellId, index } }) => {
      return { path: inspection.panel.context.path, cellId, index };
    },
    name: ({ content: { inspection, cellId, index } }) =>
      `${inspection.panel.context.path}:${cellId}:${index}`,
    when: inspections.tracker.restored,
  });
}
