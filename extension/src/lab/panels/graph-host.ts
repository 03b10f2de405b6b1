/** A viewer that fills a panel, above a line that leads to the selected node's source. */
import { type MountedViewer, mountViewer } from '../../viewer';
import { button, element, setAttributes } from '../../viewer/dom';
import { selectedNode } from '../../viewer/selection';
import type { Inspection } from '../inspection';
import { askAndOverhear } from '../traces/served-nodes';
import type { Trace } from '../traces/trace';

const LINKS = { here: 'Show in the notebook', called: 'Show its call' };
const NO_SOURCE = {
  edited: 'Its code was edited since.',
  missing: 'Its cell was changed or removed.',
  nowhere: 'It has no line in this notebook.',
};

interface Mounted {
  inspection: Inspection;
  trace: Trace;
  viewer: MountedViewer;
}

export class GraphHost {
  private readonly graph = element('div', 'gi-host-graph');
  private readonly link = button('gi-host-link', this.revealSource.bind(this));
  private readonly notice = setAttributes(element('div', 'gi-host-notice'), { role: 'status' });
  readonly node = element('div', 'gi-host', this.graph, this.link, this.notice);
  private mounted: Mounted | undefined;

  get trace(): Trace | undefined {
    return this.mounted?.trace;
  }

  show(inspection: Inspection, trace: Trace): void {
    if (trace !== this.mounted?.trace || inspection !== this.mounted.inspection) {
      // The old viewer goes last, so that the layout worker outlives the change.
      const previous = this.mounted;
      const viewer = mountViewer(this.graph, trace.payload, {
        fill: true,
        inquiry: trace.inquiry,
        ask: askAndOverhear(() => inspection.panel),
        onSelect: this.followSelection.bind(this),
      });
      this.mounted = { inspection, trace, viewer };
      previous?.viewer.dispose();
    }
    const selected = selectedNode(trace.id);
    const found = trace.source.find(selected);
    const isPending = inspection.traces.entries.some((e) => e.trace === trace && e.isPending);
    let notice = '';
    if (isPending) notice = 'Running again; this is the last trace.';
    else if (selected === null) notice = 'Select a node to find its code.';
    else if (!('range' in found)) notice = NO_SOURCE[found.is];
    else this.link.textContent = `${LINKS[found.is]}, line ${found.range.from.line + 1}`;
    if (notice !== this.notice.textContent) this.notice.textContent = notice;
    this.link.hidden = notice !== '';
    this.node.hidden = false;
  }

  clear(): void {
    this.mounted?.viewer.dispose();
    this.mounted = undefined;
    this.node.hidden = true;
  }

  /** Only for a choice made here. One made under a cell must not scroll its own graph away. */
  private followSelection(): void {
    requestAnimationFrame(() => {
      if (this.graph.matches(':focus-within')) this.revealSource();
    });
  }

  private revealSource(): void {
    if (!this.mounted) return;
    this.mounted.inspection.choose(this.mounted.trace.id);
    this.mounted.inspection.sourceRequested.emit();
  }
}
