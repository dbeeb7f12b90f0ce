// The server renders every page. This script fetches the page again after each change event,
// and patches the document, which preserves focus, selection and scroll position.

import { getServerTime, setServerTime, updateAges } from "./ages.js";

// The server sends an event at least every 3 seconds.
const responseTimeoutMillis = 9000;

/**
 * Patches the node current to match target, changing only what differs.
 * @param {ChildNode} current
 * @param {ChildNode} target
 */
function patchNode(current, target) {
  if (current.isEqualNode(target)) return;
  if (!(current instanceof Element && target instanceof Element) || current.tagName !== target.tagName) {
    current.replaceWith(target);
    return;
  }
  for (const name of current.getAttributeNames()) {
    if (!target.hasAttribute(name)) current.removeAttribute(name);
  }
  for (const { name, value } of target.attributes) {
    if (current.getAttribute(name) !== value) current.setAttribute(name, value);
  }
  if (current instanceof HTMLOptionElement) current.selected = target.hasAttribute("selected");
  if (current instanceof HTMLInputElement && current.type === "checkbox" && !isOutdated) current.checked = target.hasAttribute("checked");
  const children = [...current.childNodes];
  const targetChildren = [...target.childNodes];
  children.slice(targetChildren.length).forEach((child) => child.remove());
  targetChildren.forEach((child, i) => {
    const currentChild = children[i];
    if (currentChild) patchNode(currentChild, child);
    else current.append(child);
  });
}

/** @param {Document} target */
function patchPage(target) {
  const currentPage = document.getElementById("page");
  const targetPage = target.getElementById("page");
  if (!currentPage || !targetPage) throw new Error("the response has no #page element");
  const link = document.activeElement?.getAttribute("href");
  document.title = target.title;
  setServerTime(targetPage);
  updateAges(targetPage);
  patchNode(currentPage, targetPage);
  // Rows move as their states change, so move the focus to the same link.
  if (link && document.activeElement?.getAttribute("href") !== link) {
    const moved = currentPage.querySelector(`a[href="${CSS.escape(link)}"]`);
    if (moved instanceof HTMLElement) moved.focus({ preventScroll: true });
  }
}

let connectedAt = new Date();
/** @type {number | undefined} */
let responseTimer;

/** Records that the page shows the server's current state. */
function markConnected() {
  connectedAt = getServerTime();
  document.body.classList.remove("disconnected");
  startResponseTimer();
}

function markDisconnected() {
  document.body.classList.add("disconnected");
  const label = document.getElementById("connected-at");
  if (label) label.textContent = `${connectedAt.toISOString().slice(0, 19).replace("T", " ")} UTC`;
}

// A hung server or proxy keeps its connection open, so only silence reveals it.
function startResponseTimer() {
  clearTimeout(responseTimer);
  responseTimer = setTimeout(() => {
    markDisconnected();
    listenWhileVisible();
  }, responseTimeoutMillis);
}

let isFetching = false;
let isOutdated = false;

/** Fetches the page. Calls during a fetch are coalesced into one more fetch. */
async function reloadPage() {
  isOutdated = true;
  if (isFetching) return;
  isFetching = true;
  try {
    while (isOutdated) {
      isOutdated = false;
      const response = await fetch(location.href, { signal: AbortSignal.timeout(2 * responseTimeoutMillis) });
      patchPage(new DOMParser().parseFromString(await response.text(), "text/html"));
      markConnected();
    }
  } catch {
    markDisconnected();
  }
  isFetching = false;
}

/** @type {EventSource | undefined} */
let events;

// A browser opens only six connections to one server, so a hidden tab closes its event stream.
function listenWhileVisible() {
  events?.close();
  clearTimeout(responseTimer);
  if (document.hidden) return;
  startResponseTimer();
  events = new EventSource("/events");
  events.onmessage = ({ data }) => {
    const isCurrent = data === document.getElementById("page")?.dataset["state"];
    if (!isCurrent || document.body.classList.contains("disconnected")) reloadPage();
    else markConnected();
  };
  events.onerror = () => {
    markDisconnected();
    // The browser retries by itself, unless a proxy responded with an error.
    if (events?.readyState === EventSource.CLOSED) setTimeout(listenWhileVisible, 2000);
  };
}

const firstPage = document.getElementById("page");
if (firstPage) setServerTime(firstPage);
markConnected();
updateAges(document);
setInterval(() => updateAges(document), 1000);
listenWhileVisible();
document.addEventListener("visibilitychange", listenWhileVisible);
addEventListener("pageshow", (event) => event.persisted && listenWhileVisible());
addEventListener("pagehide", () => events?.close());

/**
 * Shows url, which is this page with another query, without a navigation.
 * @param {URL | string} url
 */
function replaceQuery(url) {
  history.replaceState(null, "", url);
  reloadPage();
}

// The filters live in the URL, so a view can be reloaded and shared.
document.addEventListener("input", ({ target }) => {
  if (!(target instanceof HTMLInputElement || target instanceof HTMLSelectElement)) return;
  const value = target.form ? new FormData(target.form).getAll(target.name).join(",") : target.value;
  const url = new URL(location.href);
  url.searchParams.delete("page");
  if (value) url.searchParams.set(target.name, value);
  else url.searchParams.delete(target.name);
  replaceQuery(url);
});
document.addEventListener("click", (event) => {
  const { target } = event;
  if (!(target instanceof HTMLAnchorElement && target.hasAttribute("data-in-place")) || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const table = target.closest(".card");
  if (table && table.getBoundingClientRect().top < 0) table.scrollIntoView();
  replaceQuery(target.href);
});
document.addEventListener("submit", (event) => event.preventDefault());
