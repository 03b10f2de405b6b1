/** A button that opens a short list of commands. As a popover, the viewer's edge cannot clip it. */
import { button, element, icon, setAttributes } from '../dom';
import { ICONS } from '../icons';

export interface Choice {
  label: string;
  run: () => void;
  key?: string;
  /** For one of several alternatives, whether it is the current one. */
  checked?: boolean;
}

const MOVES: Record<string, number> = { ArrowDown: 1, ArrowUp: -1 };

/** `choices` is called each time that the menu opens. */
export function attachMenu(opener: HTMLElement, choices: () => Choice[]): HTMLElement {
  const menu = setAttributes(element('div', 'gi-menu'), { role: 'menu', popover: 'auto' });
  setAttributes(opener, { 'aria-haspopup': 'menu' });
  Object.assign(opener, { popoverTargetElement: menu });
  // It lies above the page, and would stay behind when the notebook scrolls.
  const follow = () => {
    const { right, bottom } = opener.getBoundingClientRect();
    const { clientWidth } = document.documentElement;
    menu.style.cssText = `top:${bottom + 2}px;right:${clientWidth - right}px`;
    if (!menu.matches(':popover-open')) return;
    requestAnimationFrame(follow);
  };
  menu.addEventListener('beforetoggle', ({ newState }) => {
    if (newState !== 'open') return;
    follow();
    requestAnimationFrame(follow);
    menu.replaceChildren(...choices().map((choice) => entry(choice, menu)));
    menu.firstElementChild?.setAttribute('autofocus', '');
  });
  menu.addEventListener('keydown', (event) => {
    const move = MOVES[event.key];
    if (!move) return;
    event.preventDefault();
    const entries = [...menu.querySelectorAll('button')];
    const now = entries.findIndex((each) => each === document.activeElement);
    entries.at((now + move) % entries.length)?.focus();
  });
  return menu;
}

function entry({ label, run, key, checked }: Choice, menu: HTMLElement): HTMLElement {
  const choose = () => {
    menu.hidePopover();
    run();
  };
  const tick = checked !== undefined && icon(checked ? ICONS.check : '');
  const hint = key && setAttributes(element('kbd', '', key), { 'aria-hidden': true });
  return setAttributes(
    button('gi-link', choose, tick, element('span', '', label), hint),
    checked === undefined
      ? { role: 'menuitem' }
      : { role: 'menuitemradio', 'aria-checked': checked },
  );
}
