/** Builds DOM from text and elements only, so that nothing a user wrote is ever parsed as markup. */

type Child = Node | string | false | null | undefined;

export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  className: string,
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  const result = document.createElement(tag);
  if (className) result.className = className;
  result.append(...children.filter((child): child is Node | string => Boolean(child)));
  return result;
}

/** Text in which what stands between backticks is code. */
export function prose(text: string): Child[] {
  return text.split(/`([^`]*)`/).map((part, i) => (i % 2 ? element('code', '', part) : part));
}

export function setAttributes<Target extends Element>(
  target: Target,
  attributes: Record<string, string | number | boolean>,
): Target {
  for (const [name, value] of Object.entries(attributes)) target.setAttribute(name, String(value));
  return target;
}

export function button(
  className: string,
  onClick: (() => void) | undefined,
  ...children: Child[]
): HTMLElement {
  const result = setAttributes(element('button', className, ...children), { type: 'button' });
  if (onClick) result.addEventListener('click', onClick);
  return result;
}

export function svgElement(
  tag: string,
  attributes: Record<string, string | number | boolean>,
): SVGElement {
  return setAttributes(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes);
}

/** A 12 by 12 line drawing. */
export function icon(path: string): SVGElement {
  const svg = svgElement('svg', { class: 'gi-icon', viewBox: '0 0 12 12', 'aria-hidden': true });
  svg.append(svgElement('path', { d: path }));
  return svg;
}

export function iconButton(
  label: string,
  path: string,
  onClick?: () => void,
  keys?: string,
): HTMLElement {
  const attributes = { title: keys ? `${label} (${keys})` : label, 'aria-label': label };
  return setAttributes(button('gi-tool', onClick, icon(path)), attributes);
}

export function installStyle(id: string, css: string): void {
  if (!document.getElementById(id)) {
    document.head.append(setAttributes(element('style', '', css), { id }));
  }
}
