// Keeps the page in step with the cluster, and with what its user has chosen.

import * as api from "./api.js";
import { containerDetails, heading, nodeDetails } from "./details.js";
import { byID, el, fill } from "./dom.js";
import { NodeMap } from "./map.js";
import * as panels from "./panels.js";
import { nameOf, notHealthy, stateOf } from "./words.js";

const pollPause = 2000;
const keptEvents = 40;

const state = {
  status: undefined,
  containers: new Map(), // of the nodes in view, by node ID
  search: "",
  found: [],
  sizeBy: "memory",
  chosen: "", // node/ID or container/ID
  details: undefined, // what has been fetched about it
  events: [],
};

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

// coalesce returns a function that runs a task after a pause, once for a burst of calls,
// and never twice at a time. The poll reports failures, so the task's own are dropped.
function coalesce(pause, task) {
  let [wanted, running] = [false, false];
  return async () => {
    wanted = true;
    if (running) return;
    for (running = true; wanted; ) {
      await sleep(pause);
      wanted = false;
      await task().catch(() => {});
    }
    running = false;
  };
}

const refreshContainers = coalesce(60, async () => {
  const perRequest = 200;
  const ids = map.inView;
  const containers = [];
  while (ids.length > 0) containers.push(await api.get("/containers", ids.splice(0, perRequest).map((id) => ["node", id])));
  state.containers = Map.groupBy(containers.flat(), (container) => container.nodeId);
  drawMap();
});

const refreshFound = coalesce(120, async () => {
  const { search } = state;
  const found = search ? await api.get("/containers", { search }) : [];
  if (search !== state.search) return;
  state.found = found;
  byID("found").hidden = found.length === 0;
  fill(byID("found"), panels.found(found));
  drawMap();
});

const refreshDetails = coalesce(0, async () => {
  const { chosen } = state;
  const details = await fetchDetails(...chosen.split("/")).catch((error) => {
    if (error.status !== 404) throw error;
    return { gone: true };
  });
  if (chosen !== state.chosen) return;
  state.details = details;
  drawDetails();
});

async function fetchDetails(kind, id) {
  if (kind === "node") return { containers: await api.get("/containers", { node: id }) };
  if (kind !== "container") return undefined;
  const container = await api.get(`/containers/${id}`);
  return { container, decision: state.details?.decision ?? (await api.get(`/containers/${id}/explain`).catch((error) => error)) };
}

const map = new NodeMap(byID("map"), refreshContainers);

function drawMap() {
  const text = state.search.toLowerCase();
  const has = (...fields) => fields.some((field) => field && field.toLowerCase().includes(text));
  const isFound = (node) => has(nameOf(node), node.addr, node.state !== "Healthy" && notHealthy, stateOf(node), ...Object.entries(node.labels ?? {}).map((label) => label.join("=")));
  const hosts = new Set(state.found.map((container) => container.nodeId));
  const nodes = state.status.nodes.filter((node) => !text || hosts.has(node.id) || isFound(node));
  const matches = (container) => hosts.size === 0 || has(container.name, container.image, container.project) || container.id.startsWith(text);
  map.show({ ...state, nodes, matches });

  byID("empty").hidden = nodes.length > 0;
  fill(byID("empty"), state.status.nodes.length > 0
    ? [el("h3", "Nothing matches"), el("p", "Search looks at nodes' names, addresses, states and labels, and at containers' names, images, projects and IDs.")]
    : [el("h3", "No nodes yet"), el("p", "Run ", el("code", "shoal token"), " on a manager, and ", el("code", "shoal join"), " on each machine with what it prints.")]);
}

function drawDetails() {
  const [kind, id] = state.chosen.split("/");
  const { details } = state;
  const node = state.status.nodes.find((node) => node.id === id);
  const gone = details?.gone || (kind === "node" && !node);
  byID("details").hidden = !kind;
  if (gone || !details) fill(byID("details"), heading(kind, gone ? "It is gone" : "Loading…"));
  else fill(byID("details"), node ? nodeDetails(node, details.containers) : containerDetails(details.container, details.decision));
}

let wayBack; // what had the focus before the details opened

function choose(chosen) {
  if (!byID("details").contains(document.activeElement)) wayBack = document.activeElement;
  Object.assign(state, { chosen, details: undefined });
  drawMap();
  drawDetails();
  refreshDetails();
  (chosen ? byID("details") : wayBack)?.focus();
}

function searchFor(text) {
  state.search = text.trim();
  refreshFound();
}

function showConnection(error) {
  const lockedOut = error?.status === 401;
  document.body.classList.toggle("stale", Boolean(error));
  fill(byID("connection"), lockedOut ? "Not signed in" : error ? "Disconnected" : "Live");
  byID("trouble").hidden = !error;
  if (lockedOut) {
    fill(byID("trouble"), el("b", "Each link works once. "), "Open the last one that ", el("code", "shoal ui"), " has printed.");
  } else if (error) {
    const cause = error instanceof api.Refusal ? error.message : "shoal ui does not answer";
    fill(byID("trouble"), el("b", state.status ? "This picture is out of date. " : "There is nothing to show yet. "), `Trying again: ${cause}`);
  }
}

async function poll() {
  for (; ; await sleep(pollPause)) {
    if (document.hidden && state.status) continue;
    try {
      state.status = await api.get("/status", { measure: Boolean(state.status) }); // the first picture does not wait for readings
    } catch (error) {
      showConnection(error);
      continue;
    }
    showConnection();
    byID("cluster").hidden = false;
    byID("held").hidden = state.status.held.length === 0;
    fill(byID("totals"), panels.totals(state.status));
    fill(byID("queue"), panels.queue(state.status.waiting));
    fill(byID("held"), panels.held(state.status.held));
    drawMap();
    refreshContainers();
    refreshFound();
    refreshDetails();
  }
}

async function followEvents() {
  const draw = coalesce(200, async () => fill(byID("events"), panels.events(state.events)));
  const isNews = ({ Type: type, Action: action }) => !/^(exec_|attach|resize|top|mount|unmount)/.test(action) && !(type === "network" && action.endsWith("connect"));
  for (draw(); ; await sleep(pollPause)) {
    try {
      let kept = []; // each connection begins with the history
      for await (const batch of api.events(Math.floor(Date.now() / 1000) - 600)) {
        state.events = kept = [...batch.filter(isNews).reverse(), ...kept].slice(0, keptEvents);
        draw();
      }
    } catch {
      // The status poll reports the failure.
    }
  }
}

function listen() {
  document.addEventListener("click", ({ target }) => {
    const opener = target.closest("[data-open]");
    if (opener) choose(opener.dataset.open);
    if (target.dataset.search) searchFor((byID("search").value = target.dataset.search));
  });
  document.addEventListener("keydown", (event) => {
    if (event.key === "Escape" && state.chosen) choose("");
    if (event.key === "/" && event.target !== byID("search")) {
      event.preventDefault();
      byID("search").select();
      byID("search").focus();
    }
  });
  byID("search").addEventListener("input", ({ target }) => searchFor(target.value));
  byID("size").addEventListener("change", ({ target }) => {
    state.sizeBy = target.value;
    drawMap();
  });
  addEventListener("hashchange", () => api.signIn()); // a new link, pasted into this tab
}

await api.signIn().catch(showConnection);
listen();
poll();
followEvents();
