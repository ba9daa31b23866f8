// The details of one node or one container.

import { el, opener } from "./dom.js";
import { meter } from "./meter.js";
import { age, count, nameOf, number, reservations, resources, stateOf } from "./words.js";

export function heading(kind, name) {
  return el("div.heading", el("div", el("p.kind", kind), el("h2", name)), el("button.close", { type: "button", "data-open": "", "aria-label": "Close" }, "×"));
}

const facts = (pairs) => el("dl.facts", pairs.filter(([, value]) => value).map(([name, value]) => [el("dt", name), el("dd", value)]));

function labelsOf({ labels = {} }) {
  const pairs = Object.entries(labels);
  return pairs.length > 0 && [el("h3", "Labels"), el("ul.labels", pairs.map(([key, value]) => el("li", el("span.key", key), value && ` = ${value}`)))];
}

export function containerList(containers, remarkOn) {
  return el("ul.rows", containers.map((container) =>
    el("li", opener("row", "container", container.id, el("i.dot", { "data-state": container.state }), el("b", container.name), el("span.remark", remarkOn(container))))));
}

export function nodeDetails(node, containers) {
  const usage = Object.entries(resources).filter(([key]) => node[key].capacity).map(([key, { name, word }]) => {
    const { reserved, capacity, used } = node[key];
    return [name, [meter(node[key]), `${word(reserved)} of ${word(capacity)} reserved`, used !== undefined && `, ${word(used)} in use`]];
  });
  return [
    heading("Node", nameOf(node)),
    node.error && el("p.error", node.error),
    facts([["State", stateOf(node)], ["Address", node.addr], ["Docker", node.engineVersion], ["Agent", node.agentVersion], ...usage]),
    el("h3", count(containers.length, "container")),
    containerList(containers, (container) => (container.state === "running" ? reservations(container) : container.state)),
    labelsOf(node),
  ];
}

export function containerDetails(container, decision) {
  return [
    heading("Container", container.name),
    facts([
      ["State", container.state],
      ["Node", opener("link", "node", container.nodeId, container.node)],
      ["Image", container.image],
      ["Project", container.project],
      ["Reserves", (!container.released && reservations(container)) || "nothing"],
      ["Age", age(container.created)],
      ["ID", container.id.slice(0, 12)],
    ]),
    el("h3", "Why here?"),
    decision instanceof Error ? el("p.quiet", decision.message) : why(decision),
    labelsOf(container),
  ];
}

function why(decision) {
  const shown = 8;
  const verdict = ({ node, refusal, scores = [], lostOn }) =>
    el(node === decision.node ? "li.winner" : "li",
      el("div", el("b", node), el("span.remark", refusal ? "does not fit" : node === decision.node ? "wins" : lostOn ? `lost on ${lostOn}` : "lost a tie")),
      el("p.quiet", refusal || scores.map(({ priority, value }) => `${priority} ${number(value)}`).join(" · ")));
  return [
    decision.notes?.map((note) => el("p.quiet", note)),
    el("p", decision.refusal || `Of ${count(decision.examined, "node")} examined, ${number(decision.fitting)} fit. The strategy, ${decision.strategy}, chose ${decision.node}.`),
    decision.reason && el("p", decision.reason),
    el("ul.verdicts", (decision.nodes ?? []).slice(0, shown).map(verdict)),
  ];
}
