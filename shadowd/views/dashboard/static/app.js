// Keeps a server-rendered page current, and posts its forms. No HTML is put together here.
"use strict";

const RECONNECT_MS = 1000;
// The pause between fetches. It is longer on the cost page, whose sums are slow to compute.
const REST_MS = location.pathname === "/cost" ? 3000 : 200;
const TOAST_MS = 4000;
const STOPPED = "Not connected. Start shadowd ui again, and this page carries on.";
const RESTARTED = "shadowd ui has restarted. Open the new link that it printed, and this page carries on.";
const [dialog, toast, offline] = ["dialog", "toast", "offline"].map((id) => document.getElementById(id));
const parameter = (name) => new URL(location).searchParams.get(name);

function signed(address, token = parameter("token")) {
  const url = new URL(address, location);
  url.searchParams.set("token", token);
  return url;
}

// These functions update the page in place, so that focus, scrolling and unsaved text stay as they are.

function isEdited(control) {
  if (control.type === "checkbox") return control.checked !== control.defaultChecked;
  if (control.options) return [...control.options].some((o) => o.selected !== o.defaultSelected);
  return control.value !== control.defaultValue;
}

const holdsEdits = (part) => [...part.querySelectorAll("input, select, textarea")].some(isEdited);

// `element.id` does not work here: on a form with a control named "id", it returns that control.
const idOf = (element) => element.getAttribute("id");

function morph(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.matches("[data-field]")) {
    if (holdsEdits(old) || old.matches(".invalid")) return;
    const focused = old.contains(document.activeElement);
    old.replaceChildren(...fresh.childNodes);
    if (focused) controlOf(old).focus();
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  // Matching elements stay in place and only the text is replaced, since a moved element loses focus.
  const wanted = [...fresh.childNodes];
  const spare = [...old.children];
  const matches = wanted.map((child) => {
    const at = spare.findIndex((each) => each.nodeName === child.nodeName && idOf(each) === idOf(child));
    return at < 0 ? null : spare.splice(at, 1)[0];
  });
  for (const child of [...old.childNodes]) if (!matches.includes(child)) child.remove();
  let next = old.firstChild;
  wanted.forEach((child, index) => {
    const kept = matches[index];
    if (kept && kept === next) next = next.nextSibling;
    else old.insertBefore(kept ?? child, next);
    if (kept) morph(kept, child);
  });
}

function show(html) {
  const fresh = new DOMParser().parseFromString(html, "text/html");
  // Do not replace unsaved edits with an error page, since the error may be only temporary.
  if (fresh.getElementById("failure") && holdsEdits(document.body)) return;
  const focused = document.activeElement;
  const card = focused.closest(".card");
  const fallbacks = [card, card?.nextElementSibling, card?.previousElementSibling];
  morph(document.getElementById("page"), fresh.getElementById("page"));
  document.title = fresh.title;
  if (!focused.isConnected) fallbacks.find((each) => each?.isConnected)?.focus({ preventScroll: true });
  tick();
}

function tick() {
  for (const clock of document.querySelectorAll("[data-since]")) {
    clock.textContent = `${Math.max(0, Math.floor(Date.now() / 1000 - clock.dataset.since))} s`;
  }
}

// These functions fetch the page again whenever the server announces a change.

let isFetching = false;
let isStale = false;
let fetchedAt = performance.now();
let stream;

async function refresh() {
  isStale = true;
  if (isFetching) return;
  isFetching = true;
  while (isStale) {
    await new Promise((resolve) => setTimeout(resolve, fetchedAt + REST_MS - performance.now()));
    isStale = false;
    try {
      const response = await fetch(location);
      offline.textContent = response.status === 403 ? RESTARTED : "";
      if (response.headers.get("content-type").startsWith("text/html")) show(await response.text());
    } catch (error) {
      if (!(error instanceof TypeError)) reportError(error);
      offline.textContent = STOPPED;
    }
    fetchedAt = performance.now();
  }
  isFetching = false;
}

// A hidden page closes its event stream, so that the daemons can go back to polling slowly.
function connect() {
  stream?.close();
  if (document.hidden) return;
  const own = new EventSource(signed(`/events?${new URLSearchParams({ project: parameter("project") ?? "" })}`));
  stream = own;
  own.onmessage = refresh;
  own.onerror = () => {
    own.close();
    setTimeout(() => stream === own && refresh().then(connect), RECONNECT_MS);
  };
}

// A restarted server has a new token. The tab that opens the new link passes the token on to the
// other tabs with the same host and port.
const tabs = new BroadcastChannel("token");
tabs.postMessage(parameter("token"));
tabs.onmessage = ({ data: token }) => {
  if (token === parameter("token")) return;
  history.replaceState(null, "", signed(location, token));
  refresh();
  connect();
};

// These functions submit forms and show the responses.

let toastTimer;

function say(message, isError = false) {
  toast.textContent = message;
  toast.className = isError ? "failed" : "";
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => say(""), TOAST_MS * (isError ? 3 : 1));
}

const controlOf = (field) => field.querySelector("input:not([type=hidden]), select, textarea");

function showErrors(form, errors = {}) {
  const unplaced = new Map(Object.entries(errors));
  for (const field of form.querySelectorAll("[data-field]")) {
    const message = unplaced.get(field.dataset.field);
    unplaced.delete(field.dataset.field);
    field.classList.toggle("invalid", Boolean(message));
    field.querySelector(".error").textContent = message ?? "";
    controlOf(field).ariaInvalid = message ? "true" : null;
    if (message) field.closest("details").open = true;
  }
  const first = form.querySelector(".invalid");
  if (first) {
    controlOf(first).focus();
    first.scrollIntoView({ block: "center" });
  }
  if (unplaced.size) say([...unplaced.values()].join(" "), true);
}

function closeMenus(except) {
  for (const menu of document.querySelectorAll(".menu[open]")) {
    if (menu.contains(except)) continue;
    if (menu.contains(document.activeElement)) menu.querySelector("summary").focus();
    menu.open = false;
  }
}

const busy = new Set();

async function act(form, submitter) {
  if (busy.has(form)) return;
  busy.add(form);
  const body = new URLSearchParams(new FormData(form, submitter));
  closeMenus(null);
  try {
    const response = await fetch(signed(form.getAttribute("action")), { method: "POST", body });
    const answer = response.status === 403 ? { message: RESTARTED } : await response.json();
    dialog.close();
    say(answer.message ?? "", !response.ok);
    showErrors(form, answer.errors);
    if (answer.saved) document.getElementById("editor")?.reset();
    if (answer.go) return location.assign(answer.go);
    if (answer.dialog) {
      dialog.innerHTML = answer.dialog;
      dialog.showModal();
    }
    refresh();
  } catch {
    dialog.close();
    say("shadowd ui did not answer. Its terminal may say why.", true);
  } finally {
    busy.delete(form);
  }
}

document.addEventListener("submit", (event) => {
  event.preventDefault();
  act(event.target, event.submitter);
});
document.addEventListener("reset", ({ target }) => {
  showErrors(target);
  refresh();
});
document.addEventListener("click", (event) => {
  closeMenus(event.target);
  if (event.target.closest("[data-close]")) dialog.close();
  const link = event.target.closest("a[data-in-place]");
  if (link) {
    event.preventDefault();
    history.replaceState(null, "", link.href);
    refresh();
  }
});
document.addEventListener("focusin", ({ target }) => target.matches(".card, main") || closeMenus(target));
document.addEventListener("keydown", ({ key }) => key === "Escape" && closeMenus(null));
document.addEventListener("toggle", ({ target }) => {
  if (target.matches(".menu[open]")) target.querySelector("input")?.focus();
}, true);
document.addEventListener("visibilitychange", connect);
addEventListener("beforeunload", (event) => {
  const editor = document.getElementById("editor");
  if (editor && holdsEdits(editor)) event.preventDefault();
});
setInterval(tick, 1000);
tick();
connect();
