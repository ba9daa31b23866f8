// Asks the manager, by way of `shoal ui`.

const timeoutMs = 15_000;

// Refusal is an answer with an error status.
export class Refusal extends Error {
  constructor(status, message) {
    super(message.trim());
    this.status = status;
  }
}

// signIn trades the ticket in the address, if there is one, for the session token.
export async function signIn() {
  const ticket = location.hash.slice(1);
  if (!ticket) return;
  history.replaceState(null, "", "/");
  const answer = await fetch("/session", { method: "POST", headers: { Authorization: `Bearer ${ticket}` } });
  if (answer.ok) localStorage.pass = await answer.text(); // otherwise an earlier token may still work
}

async function open(path, parameters, signal) {
  const answer = await fetch(`/api${path}?${new URLSearchParams(parameters)}`, { headers: { Authorization: `Bearer ${localStorage.pass}` }, signal });
  if (!answer.ok) throw new Refusal(answer.status, await answer.text());
  return answer;
}

export async function get(path, parameters = {}) {
  return (await open(`/shoal/v1${path}`, parameters, AbortSignal.timeout(timeoutMs))).json();
}

// events yields the cluster's events from a Unix time on, in batches.
export async function* events(since) {
  const reader = (await open("/events", { since })).body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ; ) {
    const { value, done } = await reader.read();
    if (done) return;
    const lines = (rest + value).split("\n");
    rest = lines.pop();
    yield lines.map((line) => JSON.parse(line));
  }
}
