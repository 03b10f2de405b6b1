/** The sidebar: a list of the notebook's traces above the graph of one of them. */
import { LabIcon } from '@jupyterlab/ui-components';
import { Widget } from '@lumino/widgets';

import { type MountedViewer, mountViewer } from '../viewer';
import { element, installStyle, setAttributes } from '../viewer/dom';
import { askKernelOf } from './kernel';
import css from './sidebar.css';
import type { SidebarModel } from './sidebar-model';

const sidebarIcon = new LabIcon({
  name: 'graph-inspector:graph',
  svgstr:
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24" width="16">' +
    '<path class="jp-icon3" fill="#616161" d="M2 2h8v6H7v3h10V8h-3V2h8v6h-3v5h-6v3h4v6H7v-6h4v-3H5V8H2z"/>' +
    '</svg>',
});

export class Sidebar extends Widget {
  private readonly notebookName = element('span', 'gi-sidebar-notebook');
  private readonly picker = element('select', 'gi-sidebar-picker');
  private readonly host = element('div', 'gi-sidebar-graph');
  private readonly empty = emptyState();
  private mounted: { traceId: string; viewer: MountedViewer } | undefined;

  constructor(private readonly model: SidebarModel) {
    super();
    installStyle('gi-sidebar-style', css);
    this.id = 'graph-inspector-sidebar';
    this.title.icon = sidebarIcon;
    this.title.caption = 'Graph Inspector';
    setAttributes(this.node, { role: 'region', 'aria-label': 'Graph Inspector' });
    setAttributes(this.picker, { 'aria-label': 'Trace' });
    this.picker.addEventListener('change', () => {
      model.choose(this.picker.value);
    });
    const head = element('div', 'gi-sidebar-head', element('h2', '', 'Graph'), this.notebookName);
    this.node.append(head, this.picker, this.host, this.empty);
    model.changed.connect(this.update.bind(this), this);
  }

  override dispose(): void {
    this.mounted?.viewer.dispose();
    super.dispose();
  }

  protected override onAfterAttach(): void {
    this.update();
  }

  protected override onAfterShow(): void {
    this.update();
  }

  protected override onUpdateRequest(): void {
    const { notebook, shown } = this.model;
    this.notebookName.textContent = notebook?.panel.title.label ?? '';
    this.picker.replaceChildren(
      ...(notebook?.all ?? []).map(({ id, name }) => new Option(name, id, false, id === shown?.id)),
    );
    this.picker.hidden = this.host.hidden = !shown;
    this.empty.hidden = Boolean(shown);
    if (shown?.id === this.mounted?.traceId) return;
    // The old viewer goes last, so that the layout worker outlives the change.
    const previous = this.mounted;
    const options = { fill: true, ask: askKernelOf(() => notebook?.panel) };
    this.mounted =
      shown && this.isVisible
        ? { traceId: shown.id, viewer: mountViewer(this.host, shown.payload, options) }
        : undefined;
    previous?.viewer.dispose();
  }
}

function emptyState(): HTMLElement {
  return element(
    'div',
    'gi-sidebar-empty',
    element('h3', '', 'No traces yet'),
    element('p', '', 'In a notebook, load the extension once:'),
    element('pre', '', '%load_ext inspector'),
    element('p', '', 'Then start a NumPy or JAX cell with the magic, and run it:'),
    element('pre', '', '%%trace\ny = np.tanh(x @ w)'),
  );
}
