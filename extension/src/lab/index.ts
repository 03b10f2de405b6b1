/** The JupyterLab extension. */
import { ILabShell, ILayoutRestorer, type JupyterFrontEndPlugin } from '@jupyterlab/application';
import { ICommandPalette } from '@jupyterlab/apputils';
import { INotebookTracker } from '@jupyterlab/notebook';
import { IRenderMimeRegistry } from '@jupyterlab/rendermime';
import { ISettingRegistry } from '@jupyterlab/settingregistry';

import { installStyle } from '../viewer/dom';
import { addAnalysisCommands, addCommands } from './commands';
import { Inspections } from './inspections';
import { addMainAreaGraphs } from './main-area';
import { Sidebar } from './panels/sidebar';
import { rendererFactory } from './renderer';
import { Settings } from './settings';
import css from './style.css';

const rendererPlugin: JupyterFrontEndPlugin<void> = {
  id: 'graph-inspector:renderer',
  description: 'Draws the graph of a traced cell as its output.',
  autoStart: true,
  requires: [IRenderMimeRegistry],
  optional: [INotebookTracker],
  activate: (_, registry: IRenderMimeRegistry, notebooks: INotebookTracker | null) => {
    registry.addFactory(rendererFactory(notebooks));
  },
};

const sidebarPlugin: JupyterFrontEndPlugin<void> = {
  // The part after the colon is the name of the settings schema.
  id: 'graph-inspector:sidebar',
  description: "Shows the active notebook's traces in the sidebar, and links them to its code.",
  autoStart: true,
  requires: [INotebookTracker],
  optional: [ISettingRegistry, ICommandPalette, ILayoutRestorer, ILabShell],
  activate: (
    app,
    tracker: INotebookTracker,
    registry: ISettingRegistry | null,
    palette: ICommandPalette | null,
    restorer: ILayoutRestorer | null,
    labShell: ILabShell | null,
  ) => {
    installStyle('gi-lab-style', css);
    const settings = new Settings();
    if (registry) settings.load(registry, sidebarPlugin.id).catch(console.error);
    const inspections = new Inspections(tracker, settings);
    addCommands(app, tracker, settings, palette);
    addAnalysisCommands(app, inspections, palette);
    // Notebook 7 has no such shell: its main area holds one document.
    if (labShell) addMainAreaGraphs(app, labShell, inspections, restorer, palette);
    const sidebar = new Sidebar(inspections, app.commands);
    app.shell.add(sidebar, 'right', { rank: 200 });
    restorer?.add(sidebar, sidebar.id);
  },
};

export default [rendererPlugin, sidebarPlugin];
