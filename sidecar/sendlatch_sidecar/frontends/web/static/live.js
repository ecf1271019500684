// Keeps a page true while it is open. Each element with an id and data-live is swapped when the server's copy of it
// changes. The others are left alone, with their ticks, their focus and their time in sight, even inside one that is.

const POLL_MS = 1000;

const main = /** @type {HTMLElement} */ (document.querySelector("main"));
// Deadlines are by the sidecar's clock, and this device's may be minutes out.
const [loaded] = /** @type {PerformanceNavigationTiming[]} */ (performance.getEntriesByType("navigation"));
const skew = Number(main.dataset.now) - performance.timeOrigin - (loaded?.responseStart ?? 0);

/** @param {ParentNode} root */
const liveParts = (root) => [...root.querySelectorAll("[id][data-live]")];

/** A part as the server wrote it, without the live parts inside it. @param {Element} part */
function shell(part) {
  const copy = /** @type {Element} */ (part.cloneNode(true));
  for (const inner of liveParts(copy)) inner.replaceWith(inner.id);
  return copy.outerHTML.replaceAll(' aria-disabled="true"', "");
}

const shells = new Map(liveParts(main).map((part) => [part.id, shell(part)]));

/** @param {Document} page */
function swap(page) {
  const focused = /** @type {HTMLElement} */ (document.activeElement);
  const before = new Map(liveParts(main).map((part) => [part.id, part]));
  for (const { fresh, html } of liveParts(page).map((fresh) => ({ fresh, html: shell(fresh) }))) {
    const wanted = (shells.get(fresh.id) === html && before.get(fresh.id)) || fresh;
    const present = document.getElementById(fresh.id);
    if (present !== wanted) present?.replaceWith(wanted);
    shells.set(fresh.id, html);
  }
  for (const bar of main.querySelectorAll(".actions:has(.beside)")) {
    const overtaken = !!bar.querySelector("[data-overtaken]");
    if (overtaken === bar.hasAttribute("data-off")) continue;
    bar.toggleAttribute("data-off", overtaken);
    for (const control of bar.querySelectorAll("button, summary, a[data-key]")) {
      control.toggleAttribute(control.matches("button") ? "disabled" : "inert", overtaken);
    }
  }
  const sameLink = () => [...main.querySelectorAll("a")].find((link) => link.href === Reflect.get(focused, "href"));
  if (document.activeElement !== focused) (focused.isConnected ? focused : sameLink())?.focus({ preventScroll: true });
  if (!main.dataset.source && !document.getElementById("follow")) document.title = page.title;
  main.dataset.revision = page.querySelector("main")?.dataset.revision;
  main.dispatchEvent(new Event("change", { bubbles: true }));
}

function freshCopy() {
  const form = /** @type {HTMLFormElement | null} */ (document.getElementById("follow"));
  if (!form) return fetch(main.dataset.source || location.href, { redirect: "manual" });
  const body = new URLSearchParams(/** @type {string[][]} */ ([...new FormData(form)]));
  return fetch(form.action, { method: "POST", body, redirect: "manual" });
}

/** Says whether the sidecar answered as it should. */
async function refresh() {
  const answer = await fetch("/revision", { redirect: "manual" });
  if (!answer.ok) return false;
  if ((await answer.text()) === main.dataset.revision) return true;
  const page = await freshCopy();
  if (!page.ok) return false;
  const html = await page.text();
  // Swapping what is being pressed would lose the press.
  if (!main.querySelector(":active")) swap(new DOMParser().parseFromString(html, "text/html"));
  return true;
}

const relative = new Intl.RelativeTimeFormat("en", { numeric: "auto" });
const absolute = new Intl.DateTimeFormat([], { dateStyle: "medium", timeStyle: "short" });
/** @type {Intl.DateTimeFormatOptions} */
const DAY_AND_TIME = { weekday: "short", day: "numeric", month: "short", year: "numeric", timeZoneName: "short" };
const toMinute = new Intl.DateTimeFormat([], { ...DAY_AND_TIME, hour: "numeric", minute: "2-digit" });
const toSecond = new Intl.DateTimeFormat([], {
  ...DAY_AND_TIME,
  hour: "numeric",
  minute: "2-digit",
  second: "2-digit",
});

/** @param {Date} time */
const exactly = (time) => `${(time.getSeconds() ? toSecond : toMinute).format(time)} (your time)`;

/** @param {Date} time @param {boolean} isDeadline */
function inWords(time, isDeadline) {
  const seconds = (time.getTime() - Date.now() - skew) / 1000;
  const minutes = Math.abs(seconds) / 60;
  if (isDeadline) {
    if (seconds >= 3600) return exactly(time);
    const left = seconds < 120 ? `${Math.floor(seconds)} s left` : `${Math.floor(minutes)} min left`;
    return `${time.toLocaleTimeString()} (${seconds > 0 ? left : "time is up"})`;
  }
  if (minutes < 1) return seconds > 3 ? "within a minute" : "just now";
  if (minutes < 60) return relative.format(Math.round(seconds / 60), "minute");
  return minutes < 36 * 60 ? relative.format(Math.round(seconds / 3600), "hour") : absolute.format(time);
}

function showTimes() {
  for (const element of main.querySelectorAll("time")) {
    const time = new Date(element.dateTime);
    const exact = element.hasAttribute("data-exact");
    if (exact && element.title) continue; // A campaign has thousands, and they never change.
    const words = exact ? exactly(time) : inWords(time, element.hasAttribute("data-deadline"));
    element.title ||= absolute.format(time);
    if (element.textContent !== words) element.textContent = words;
  }
}

let misses = 0;
async function poll() {
  if (main.dataset.revision && !document.hidden) {
    misses = (await refresh().catch(() => false)) ? 0 : misses + 1;
    // One miss may be a restart.
    document.getElementById("stale")?.toggleAttribute("hidden", misses < 3);
  }
  showTimes();
  setTimeout(poll, POLL_MS);
}

showTimes();
setTimeout(poll, POLL_MS);

export {};
