/** The bar above the picture: the trace's name, the search field, and the ways to look at it. */
import type { Controls } from '../controls';
import { button, element, icon, iconButton, setAttributes } from '../dom';
import type { Exploration } from '../exploration';
import { isGroup } from '../graph/item';
import { ICONS } from '../icons';
import type { ViewModel } from '../model';
import { attachMenu, type Choice } from './menu';

export class Toolbar {
  readonly node: HTMLElement;
  private readonly overlays: HTMLElement;
  private readonly gradients: HTMLElement;
  private readonly text: HTMLElement;

  constructor(
    { name, summary, text }: ViewModel,
    private readonly exploration: Exploration,
    private readonly controls: Controls,
    searchField: HTMLElement,
    analyses: HTMLElement[],
  ) {
    this.overlays = toggle('Overlay', 'Colour the nodes by a figure (o)', ICONS.overlay);
    this.overlays.hidden = exploration.overlays.size === 0;
    const dims = 'Dim what no gradient flows through (g)';
    this.gradients = toggle('Gradients', dims, ICONS.gradient, controls.toggleGradients);
    this.text = toggle('Text', "Show the IR's text (t)", ICONS.text, controls.toggleText);
    this.text.hidden = !text;
    const more = iconButton('More', ICONS.more);
    this.node = element(
      'div',
      'gi-bar',
      element('strong', 'gi-name', name),
      Object.assign(element('span', 'gi-summary', summary), { title: summary }),
      searchField,
      ...analyses,
      this.overlays,
      attachMenu(this.overlays, () => this.overlayChoices()),
      this.gradients,
      this.text,
      more,
      attachMenu(more, () => this.moreChoices()),
    );
  }

  update(showsGradients: boolean, showsText: boolean): void {
    this.overlays.classList.toggle('gi-is-on', Boolean(this.exploration.overlay));
    this.gradients.ariaPressed = String(showsGradients);
    this.text.ariaPressed = String(showsText);
  }

  private overlayChoices(): Choice[] {
    const { overlays, overlay } = this.exploration;
    return [undefined, ...overlays.keys()].map((name) => ({
      label: name ?? 'None',
      checked: name === overlay?.name,
      run: this.controls.showOverlay.bind(null, name),
    }));
  }

  private moreChoices(): Choice[] {
    const { controls } = this;
    const selected = controls.selected();
    const scope = selected && isGroup(selected) ? 'inside the selection' : 'groups';
    return [
      { label: `Open all ${scope}`, key: '*', run: controls.openAll },
      { label: `Close all ${scope}`, key: 'c', run: controls.closeAll },
      { label: 'Show or hide the minimap', key: 'm', run: controls.toggleMinimap },
      { label: 'Download SVG', run: controls.download.bind(null, 'svg') },
      { label: 'Download PNG', run: controls.download.bind(null, 'png') },
    ];
  }
}

export function toggle(
  label: string,
  title: string,
  path: string,
  onClick?: () => void,
): HTMLElement {
  const parts = [icon(path), element('span', 'gi-toggle-label', label)];
  return setAttributes(button('gi-toggle', onClick, ...parts), { title, 'aria-label': label });
}
