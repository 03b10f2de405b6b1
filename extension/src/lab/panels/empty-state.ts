/** What the sidebar says before there is a trace. */
import { button, element } from '../../viewer/dom';

export class EmptyState {
  readonly node: HTMLElement;
  private readonly offer: HTMLElement;
  private readonly lead = element('p', '');

  constructor(traceCell: () => void) {
    this.offer = button('jp-mod-styled jp-mod-accept', traceCell, 'Trace the active cell');
    this.node = element(
      'div',
      'gi-sidebar-empty',
      element('h3', '', 'No traces yet'),
      element(
        'p',
        '',
        'A trace shows a NumPy or JAX cell as a graph, with the shape of each array.',
      ),
      this.offer,
      this.lead,
      element('pre', '', '%load_ext inspector'),
      element('p', '', 'Then start a cell with the magic, and run it:'),
      element('pre', '', '%%trace\ny = np.tanh(x @ w)'),
    );
  }

  show(canTrace: boolean): void {
    this.offer.hidden = !canTrace;
    this.lead.textContent = `${canTrace ? 'Or' : 'In a notebook,'} load the extension once:`;
  }
}
