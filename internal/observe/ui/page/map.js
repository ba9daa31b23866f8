// The map: a tile for each node, with its containers drawn to size. Only the tiles in
// view have their containers fetched and drawn, so the cluster's size costs little.

import { el, fill, opener } from "./dom.js";
import { meter } from "./meter.js";
import { layOut } from "./treemap.js";
import { nameOf, reservations, resources, stateOf } from "./words.js";

// assumed is what the scheduler takes a container to use if it reserves nothing.
const assumed = { cpus: 0.1, memory: 200 * 2 ** 20 };
const hues = [192, 262, 28, 150, 335, 218, 48, 98];

export class NodeMap {
  #root;
  #tiles = new Map(); // by node ID
  #watcher;
  #inView = new Set();

  // onScroll is called when other nodes have come into view.
  constructor(root, onScroll) {
    this.#root = root;
    this.#watcher = new IntersectionObserver((changes) => {
      for (const { target, isIntersecting } of changes) this.#inView[isIntersecting ? "add" : "delete"](target.dataset.node);
      onScroll();
    }, { rootMargin: "100px" });
    root.addEventListener("keydown", (event) => this.#move(event));
    root.addEventListener("focusin", (event) => this.#makeTabStop(event.target));
  }

  get inView() {
    return [...this.#inView];
  }

  // show draws view.nodes, and takes view.containers by node ID.
  show(view) {
    const { length } = view.nodes;
    this.#root.dataset.density = length <= 12 ? "roomy" : length <= 150 ? "close" : "dense";
    this.#arrange(view.nodes);
    for (const node of view.nodes) {
      const tile = this.#tiles.get(node.id);
      const state = stateOf(node);
      tile.dataset.state = state;
      tile.classList.toggle("chosen", view.chosen === `node/${node.id}`);
      tile.ariaLabel = `${nameOf(node)}, ${state}, ${node.running} running`;
      if (this.#inView.has(node.id) || !tile.firstChild) fill(tile, contentOf(node, view));
    }
  }

  #arrange(nodes) {
    const wanted = new Set(nodes.map((node) => node.id));
    for (const [id, tile] of this.#tiles) {
      if (wanted.has(id)) continue;
      this.#watcher.unobserve(tile);
      this.#tiles.delete(id);
      this.#inView.delete(id);
      tile.remove();
    }
    let next = this.#root.firstChild;
    for (const { id } of nodes) {
      const tile = this.#tiles.get(id) ?? this.#addTile(id);
      if (tile === next) next = next.nextSibling;
      else this.#root.insertBefore(tile, next);
    }
    if (!this.#root.querySelector("[tabindex='0']") && nodes.length) this.#makeTabStop(this.#root.firstChild);
  }

  #addTile(id) {
    const tile = opener("node", "node", id);
    Object.assign(tile, { tabIndex: -1 }).dataset.node = id;
    this.#tiles.set(id, tile);
    this.#watcher.observe(tile);
    return tile;
  }

  // The whole map is one stop for Tab, and the arrows move within it.
  #makeTabStop(tile) {
    this.#root.querySelector("[tabindex='0']")?.setAttribute("tabindex", -1);
    tile.tabIndex = 0;
  }

  #move(event) {
    const tiles = [...this.#root.children];
    const at = tiles.indexOf(event.target);
    const perRow = getComputedStyle(this.#root).gridTemplateColumns.split(" ").length;
    const to = { ArrowLeft: at - 1, ArrowRight: at + 1, ArrowUp: at - perRow, ArrowDown: at + perRow, Home: 0, End: tiles.length - 1 }[event.key];
    if (!tiles[to]) return;
    event.preventDefault();
    tiles[to].focus();
  }
}

function contentOf(node, view) {
  const state = stateOf(node);
  const meters = Object.entries(resources).filter(([key]) => key !== "gpus" || node.gpus.capacity).map(([key, { name, word }]) =>
    el("span.usage", el("span.what", name), meter(node[key]), el("span.figure", `${word(node[key].reserved)} / ${word(node[key].capacity)}`)));
  return [
    el("span.title", el("i.dot"), el("b", { title: nameOf(node) }, nameOf(node)), el("span.remark", state === "Healthy" ? `${node.running} running` : state)),
    el("span.floor", blocksOf(node, view)),
    meters,
  ];
}

// blocksOf lays out a node's containers from the left, over the share of its tile that is taken.
function blocksOf(node, { containers, sizeBy, chosen, matches }) {
  const items = (containers.get(node.id) ?? []).filter((container) => !container.released)
    .map((container) => ({ container, size: container[sizeBy] || assumed[sizeBy] }))
    .sort((a, b) => b.size - a.size);
  const taken = items.reduce((sum, item) => sum + item.size, 0);
  const aspect = 2; // roughly a floor's, at any density
  const box = { x: 0, y: 0, width: aspect * Math.min(1, taken / node[sizeBy].capacity || 1), height: 1 };
  return layOut(items, box).map(({ item: { container }, x, y, width, height }) => {
    const title = `${container.name}\n${container.image}\n${reservations(container) || "reserves nothing"}`;
    const block = el("span.block", { "data-open": `container/${container.id}`, title }, el("span", container.name));
    block.classList.toggle("unsized", !container[sizeBy]);
    block.classList.toggle("faded", container.state !== "running" || !matches(container));
    block.classList.toggle("chosen", chosen === `container/${container.id}`);
    const percent = (share) => `${(100 * share).toFixed(2)}%`;
    Object.assign(block.style, { left: percent(x / aspect), width: percent(width / aspect), top: percent(y), height: percent(height) });
    block.style.setProperty("--hue", hueOf(container));
    return block;
  });
}

// hueOf gives a project's containers one colour, and otherwise an image's.
function hueOf({ project, image }) {
  const hash = [...(project || image)].reduce((sum, letter) => (sum * 31 + letter.codePointAt(0)) % 65521, 7);
  return hues[hash % hues.length];
}
