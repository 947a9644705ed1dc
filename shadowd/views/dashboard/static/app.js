// Keeps a server-rendered page current, and posts its forms. No HTML is put together here.
"use strict";

const RECONNECT_MS = 1000;
// The least pause between fetches. A page that is slow to compute rests for longer.
const REST_MS = 200;
const LONGEST_REST_MS = 3000;
const TOAST_MS = 4000;
const STEADY_MS = 500;
const STOPPED = "Not connected. Start shadowd ui again, and this page carries on.";
const RESTARTED = "shadowd ui has restarted. Open the new link that it printed, and this page carries on.";
const [dialog, toast, offline] = ["dialog", "toast", "offline"].map((id) => document.getElementById(id));
const undo = document.getElementById("undo");
// The server leaves a finding in its place if it was settled after this time.
const openedAt = document.body.dataset.now;

// These functions update the page in place, so that focus, scrolling and unsaved text stay as they are.

function isEdited(control) {
  if (control.type === "checkbox") return control.checked !== control.defaultChecked;
  if (control.options) return [...control.options].some((o) => o.selected !== o.defaultSelected);
  return control.value !== control.defaultValue;
}

const holdsEdits = (part) => [...part.querySelectorAll("input, select, textarea")].some(isEdited);

// `element.id` does not work here: on a form with a control named "id", it returns that control.
// A form is also known by its action, so that a button never turns into another under the focus.
const idOf = (element) => element.getAttribute("id") ?? element.getAttribute("action")?.split("?")[0];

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
  // What the person is typing in stays, even if the new page no longer has it.
  const stays = (child) => matches.includes(child) || (spare.includes(child) && holdsEdits(child));
  for (const child of [...old.childNodes]) if (!stays(child)) child.remove();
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
  const card = focused.closest("[tabindex='-1']");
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

let fetching;
let isStale = false;
let restUntil = performance.now() + REST_MS;
let stream;

function refresh() {
  isStale = true;
  return (fetching ??= fetchUntilCurrent());
}

async function fetchUntilCurrent() {
  while (isStale) {
    await new Promise((resolve) => setTimeout(resolve, restUntil - performance.now()));
    const began = performance.now();
    isStale = false;
    try {
      const response = await fetch(location, { headers: { "Opened-At": openedAt } });
      offline.textContent = response.status === 403 ? RESTARTED : "";
      if (response.headers.get("content-type").startsWith("text/html")) show(await response.text());
    } catch (error) {
      if (!(error instanceof TypeError)) reportError(error);
      offline.textContent = STOPPED;
    }
    const took = performance.now() - began;
    restUntil = began + took + Math.min(Math.max(REST_MS, 3 * took), LONGEST_REST_MS);
  }
  fetching = null;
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

// These functions submit forms and show the responses.

let toastTimer;

function say(message, isError = false, undoAction = null) {
  toast.textContent = message;
  undo.hidden = !undoAction;
  if (undoAction) undo.setAttribute("action", undoAction);
  toast.className = isError ? "failed" : "";
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => say(""), TOAST_MS * (isError || undoAction ? 3 : 1));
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

// The second click of a double click must hit neither the same button nor the one that takes its
// place. So the page ignores the pointer, and the form the keyboard, from the first click until
// the result has been in sight for a moment.
const busy = new Set();
let actionsUnderWay = 0;

async function actOnce(form, submitter) {
  if (busy.has(form)) return;
  busy.add(form);
  document.body.classList.toggle("acting", ++actionsUnderWay > 0);
  await act(form, submitter);
  await new Promise((resolve) => setTimeout(resolve, STEADY_MS));
  busy.delete(form);
  document.body.classList.toggle("acting", --actionsUnderWay > 0);
}

async function act(form, submitter) {
  const body = new URLSearchParams(new FormData(form, submitter));
  const action = submitter?.getAttribute("formaction") ?? form.getAttribute("action");
  closeMenus(null);
  try {
    const response = await fetch(signed(action), { method: "POST", body });
    const answer = response.status === 403 ? { message: RESTARTED } : await response.json();
    dialog.close();
    say(answer.message ?? "", !response.ok, answer.undo);
    showErrors(form, answer.errors);
    if (answer.saved) document.getElementById("editor")?.reset();
    if (response.ok && form.matches(".why")) form.reset();
    if (answer.go) return location.assign(answer.go);
    if (answer.dialog) {
      dialog.innerHTML = answer.dialog;
      dialog.showModal();
    }
    restUntil = 0;
    // A busy store may never let the page be current, so this waits for a second at most.
    await Promise.race([refresh(), new Promise((resolve) => setTimeout(resolve, 2 * STEADY_MS))]);
  } catch {
    dialog.close();
    say("shadowd ui did not answer. Its terminal may say why.", true);
  }
}

document.addEventListener("submit", (event) => {
  event.preventDefault();
  actOnce(event.target, event.submitter);
});
document.addEventListener("input", ({ target }) => busy.delete(target.form));
addEventListener("token", () => {
  refresh();
  connect();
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
document.addEventListener("focusin", ({ target }) => target.matches("[tabindex='-1']") || closeMenus(target));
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
