// Formats amounts and times for people.

export const number = (n) => n.toLocaleString("en", { maximumFractionDigits: n < 10 ? 2 : n < 100 ? 1 : 0 });

export const percent = (share) => (share > 0 && share < 0.005 ? "<1%" : `${Math.round(100 * share)}%`);

export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;

export function bytes(n) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(n, 1)) / 10), units.length - 1);
  return `${number(n / 1024 ** power)} ${units[power]}`;
}

export function age(time) {
  const seconds = Math.max(0, (Date.now() - new Date(time)) / 1000);
  const [size, unit] = [[86400, "day"], [3600, "hour"], [60, "minute"]].find(([size]) => seconds >= size) ?? [];
  return size ? count(Math.floor(seconds / size), unit) : "under a minute";
}

export const resources = {
  cpus: { name: "CPU", word: number },
  memory: { name: "Memory", word: bytes },
  gpus: { name: "GPU", word: number },
};

export const nameOf = (node) => node.name || node.addr;

export const notHealthy = "not healthy";

export function stateOf(node) {
  if (node.state !== "Healthy") return node.state;
  if (node.failing) return "Failing";
  return { pause: "Paused", drain: "Drained" }[node.availability] ?? node.state;
}

export function reservations(container) {
  const parts = [container.cpus && count(container.cpus, "CPU"), container.memory && bytes(container.memory), container.gpus && count(container.gpus, "GPU")];
  return parts.filter(Boolean).join(", ");
}
