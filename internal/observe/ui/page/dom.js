// Builds elements. Strings only ever become text or attributes, never markup.

export const byID = (id) => document.getElementById(id);

// el("p.note", {title: "…"}, "text", child) makes an element. Children that are empty are left out.
export function el(selector, ...content) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  if (content[0]?.constructor === Object) {
    for (const [name, value] of Object.entries(content.shift())) element.setAttribute(name, value);
  }
  element.append(...content.flat(Infinity).filter(Boolean));
  return element;
}

// fill replaces what a parent holds. It keeps the focus, and any selected text if nothing has changed.
export function fill(parent, ...children) {
  const next = el("div", children);
  const same = next.childNodes.length === parent.childNodes.length &&
    [...next.childNodes].every((child, i) => child.isEqualNode(parent.childNodes[i]));
  if (same) return;
  const focused = parent.contains(document.activeElement) && document.activeElement.dataset.open;
  parent.replaceChildren(...next.childNodes);
  if (focused) ([...parent.querySelectorAll("[data-open]")].find((e) => e.dataset.open === focused) ?? parent).focus();
}

// opener makes a button that shows the details of a node or a container.
export const opener = (selector, kind, id, ...content) =>
  el(`button.${selector}`, { type: "button", "data-open": `${kind}/${id}` }, ...content);
