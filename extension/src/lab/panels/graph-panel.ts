/** A graph in the main area. It stays with one cell, and shows that cell's trace of each run. */
import { Widget } from '@lumino/widgets';

import { element } from '../../viewer/dom';
import { graphIcon } from '../icons';
import type { Inspection } from '../inspection';
import { GraphHost } from './graph-host';

export class GraphPanel extends Widget {
  private readonly host = new GraphHost();
  private readonly gone = element('p', 'gi-panel-gone', 'Run the cell to see its graph here.');

  /** `index` counts the traces of a cell that has several. */
  constructor(
    readonly inspection: Inspection,
    readonly cellId: string,
    readonly index: number,
  ) {
    super();
    this.addClass('gi-graph-panel');
    this.node.tabIndex = -1;
    this.title.icon = graphIcon;
    this.title.label = 'Graph';
    this.node.append(this.host.node, this.gone);
    inspection.changed.connect(this.update.bind(this), this);
    this.update();
  }

  override dispose(): void {
    this.host.clear();
    super.dispose();
  }

  protected override onUpdateRequest(): void {
    const { inspection } = this;
    const held = inspection.traces.heldBy(this.cellId);
    const trace = held[this.index] ?? held.at(-1);
    this.gone.hidden = Boolean(trace);
    if (!trace) {
      this.host.clear();
      return;
    }
    this.title.label = trace.name;
    this.title.caption = `Graph of ${trace.name} in ${inspection.panel.title.label}`;
    this.host.show(inspection, trace);
  }
}
