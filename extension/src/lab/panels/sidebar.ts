/** The sidebar: a list of the active notebook's traces above the graph of one of them. */
import type { JupyterFrontEnd } from '@jupyterlab/application';
import { type LabIcon, launchIcon } from '@jupyterlab/ui-components';
import { Widget } from '@lumino/widgets';

import { button, element, setAttributes } from '../../viewer/dom';
import { COMMANDS, SIDEBAR_ID } from '../commands';
import { graphIcon, hintsIcon } from '../icons';
import type { Inspection } from '../inspection';
import type { Inspections } from '../inspections';
import { EmptyState } from './empty-state';
import { GraphHost } from './graph-host';
import { TraceList } from './trace-list';

export class Sidebar extends Widget {
  private readonly notebookName = element('span', 'gi-sidebar-notebook');
  private readonly list = new TraceList(this.goToTrace.bind(this));
  private readonly host = new GraphHost();
  private readonly empty: EmptyState;
  private readonly hintsButton: HTMLElement;
  private readonly moveButton: HTMLElement;
  private inspection: Inspection | undefined;

  constructor(
    private readonly inspections: Inspections,
    private readonly commands: JupyterFrontEnd['commands'],
  ) {
    super();
    this.id = SIDEBAR_ID;
    this.title.icon = graphIcon;
    this.title.caption = 'Graph Inspector';
    setAttributes(this.node, { role: 'region', 'aria-label': 'Graph Inspector' });
    this.empty = new EmptyState(() => void commands.execute(COMMANDS.traceCell));
    this.hintsButton = this.tool(COMMANDS.toggleHints, 'Show shape hints', hintsIcon);
    this.moveButton = this.tool(COMMANDS.openInMainArea, 'Open in the main area', launchIcon);
    const title = element('div', 'gi-sidebar-title', element('h2', '', 'Graph'), this.notebookName);
    const head = element('div', 'gi-sidebar-head', title, this.hintsButton, this.moveButton);
    this.node.append(head, this.list.node, this.host.node, this.empty.node);

    inspections.tracker.currentChanged.connect(this.followNotebook.bind(this), this);
    commands.commandChanged.connect((_, { id }) => {
      if (id?.startsWith('graph-inspector:')) this.update();
    }, this);
    this.followNotebook();
  }

  override dispose(): void {
    this.host.clear();
    super.dispose();
  }

  protected override onAfterAttach(): void {
    this.update();
  }

  protected override onAfterShow(): void {
    this.update();
  }

  protected override onActivateRequest(): void {
    this.list.node.focus();
  }

  protected override onUpdateRequest(): void {
    const { inspection, commands } = this;
    const shown = inspection?.shown;
    if (!this.isVisible) {
      // A closed sidebar keeps its graph as the user left it, but holds on to no other.
      if (shown !== this.host.trace) this.host.clear();
      return;
    }
    this.notebookName.textContent = inspection?.panel.title.label ?? '';
    this.list.show(inspection?.traces.entries ?? [], shown?.id);
    this.hintsButton.hidden = !shown;
    this.hintsButton.ariaPressed = String(commands.isToggled(COMMANDS.toggleHints));
    this.moveButton.hidden = !commands.isEnabled(COMMANDS.openInMainArea);
    this.empty.show(commands.isEnabled(COMMANDS.traceCell));
    this.empty.node.hidden = Boolean(shown);
    if (inspection && shown) this.host.show(inspection, shown);
    else this.host.clear();
  }

  private readonly refresh = (): void => {
    this.update();
  };

  private followNotebook(): void {
    this.inspection?.changed.disconnect(this.refresh, this);
    this.inspection?.panel.title.changed.disconnect(this.refresh, this);
    this.inspection = this.inspections.current;
    this.inspection?.changed.connect(this.refresh, this);
    this.inspection?.panel.title.changed.connect(this.refresh, this);
    this.update();
  }

  private goToTrace(traceId: string): void {
    if (!this.inspection) return;
    const holder = this.inspection.traces.entries.find(({ trace }) => trace.id === traceId)?.cell;
    this.inspection.choose(traceId);
    if (holder) void this.inspection.scrollTo(holder.id);
  }

  private tool(command: string, label: string, icon: LabIcon): HTMLElement {
    const run = () => void this.commands.execute(command);
    const picture = icon.element({ tag: 'span', width: '16px', height: '16px' });
    const attributes = { title: label, 'aria-label': label };
    return setAttributes(button('gi-sidebar-tool', run, picture), attributes);
  }
}
