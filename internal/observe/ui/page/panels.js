// The totals, and the lists beside the map.

import { containerList } from "./details.js";
import { el } from "./dom.js";
import { meter } from "./meter.js";
import { age, count, notHealthy, number, percent, resources } from "./words.js";

const shown = 30;

export function totals({ nodes, managers }) {
  const healthy = nodes.filter((node) => node.state === "Healthy");
  const sum = (of) => healthy.reduce((total, node) => total + (of(node) ?? 0), 0);
  const total = (name, figure, remark, alarming, bar) => el("div", el("dt", name), el("dd", el("b", figure), el(alarming ? "span.alarm" : "span", remark), bar));
  const down = nodes.length - healthy.length;
  const showDown = el("button.link.alarm", { type: "button", "data-search": notHealthy }, `${number(down)} ${notHealthy}`);
  const silent = managers.filter((manager) => manager.unreachable).length;
  const leaderless = !managers.some((manager) => manager.role === "primary");
  return [
    total("Nodes", number(nodes.length), down ? showDown : nodes.length > 0 && "all healthy"),
    total("Managers", number(managers.length), leaderless ? "no primary" : silent ? `${silent} unreachable` : "", silent || leaderless),
    total("Containers", number(sum((node) => node.running)), "running"),
    Object.entries(resources).map(([key, { name, word }]) => {
      const usage = { capacity: sum((node) => node[key].capacity), reserved: sum((node) => node[key].reserved), used: sum((node) => node[key].used) };
      return usage.capacity > 0 && total(`${name} reserved`, percent(usage.reserved / usage.capacity), `of ${word(usage.capacity)}`, false, meter(usage));
    }),
  ];
}

function notes(title, items, none, describe) {
  const note = (item) => {
    const [name, remark, reason] = describe(item);
    return el("li", el("div", el("b", name), el("span.remark", remark)), el("p.quiet", reason));
  };
  return [
    el("h2", title, items.length > 0 && el("span.badge", number(items.length))),
    items.length > 0 ? el("ul.notes", items.slice(0, shown).map(note)) : el("p.quiet", none),
    items.length > shown && el("p.quiet", `And ${number(items.length - shown)} more.`),
  ];
}

export const queue = (waiting) => notes("Waiting for room", waiting, "Nothing is waiting.", (w) => [w.name || w.image, age(w.since), w.reason]);

export const held = (containers) => notes("Held on their nodes", containers, "", (h) => [h.container, h.node, h.reason]);

export function found(containers) {
  return [
    el("h2", containers.length > shown ? `The first ${shown} containers found` : `${count(containers.length, "container")} found`),
    containerList(containers.slice(0, shown), (container) => container.node),
  ];
}

const nodeActions = { engine_connect: "joined", engine_disconnect: "lost", engine_reconnect: "back" };

export function events(latest) {
  const line = ({ Type: type, Action: action, Actor: { ID: id, Attributes: about }, time }) => {
    const [node, exit] = [about["node.name"], action === "die" && about.exitCode];
    const alarming = action === "engine_disconnect" || action === "oom" || (exit && exit !== "0");
    return el("li",
      el("time", new Date(time * 1000).toLocaleTimeString("en-GB")),
      el(alarming ? "span.action.alarm" : "span.action", exit ? `exit ${exit}` : nodeActions[action] ?? action),
      el("b", type === "swarm" ? node : `${type === "container" ? "" : `${type} `}${(type !== "image" || id.startsWith("sha256:")) && about.name || id}`),
      type !== "swarm" && el("span.remark", node));
  };
  return [el("h2", "Events"), latest.length > 0 ? el("ol.log", latest.map(line)) : el("p.quiet", "Nothing has happened in the last ten minutes.")];
}
