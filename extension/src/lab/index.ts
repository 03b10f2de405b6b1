/** The JupyterLab extension. */
import { ILayoutRestorer, type JupyterFrontEndPlugin } from '@jupyterlab/application';
import { INotebookTracker } from '@jupyterlab/notebook';
import { IRenderMimeRegistry } from '@jupyterlab/rendermime';

import { rendererFactory } from './renderer';
import { Sidebar } from './sidebar';
import { SidebarModel } from './sidebar-model';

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
  id: 'graph-inspector:sidebar',
  description: "Shows the active notebook's traces in the sidebar.",
  autoStart: true,
  requires: [INotebookTracker],
  optional: [ILayoutRestorer],
  activate: (app, tracker: INotebookTracker, restorer: ILayoutRestorer | null) => {
    const lifetime = new AbortController();
    const sidebar = new Sidebar(new SidebarModel(tracker, lifetime.signal));
    sidebar.disposed.connect(() => {
      lifetime.abort();
    });
    app.shell.add(sidebar, 'right', { rank: 200 });
    restorer?.add(sidebar, sidebar.id);
  },
};

export default [rendererPlugin, sidebarPlugin];
