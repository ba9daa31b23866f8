import { el } from "./dom.js";

// meter draws what is reserved as a bar, and what is in use as a line within it.
export function meter(usage) {
  const bar = (kind, amount) => {
    const drawn = el(`i.${kind}`);
    drawn.style.width = `${Math.min(100, Math.round((100 * amount) / usage.capacity) || 0)}%`;
    return drawn;
  };
  return el("span.meter", { "aria-hidden": true }, bar("reserved", usage.reserved), usage.used !== undefined && bar("used", usage.used));
}
