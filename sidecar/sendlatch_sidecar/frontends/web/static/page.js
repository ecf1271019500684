// Keys, live updates and local times. Every decision is a plain form, and works without this file.

const POLL_MS = 1000;

/** @param {string} selector */
const all = (selector) => /** @type {HTMLElement[]} */ ([...document.querySelectorAll(selector)]);

function showTimes() {
  const format = new Intl.RelativeTimeFormat("en", { numeric: "auto" });
  for (const element of all("time")) {
    const time = new Date(element.getAttribute("datetime") ?? "");
    const minutes = (time.getTime() - Date.now()) / 60_000;
    const far = Math.abs(minutes);
    element.title = time.toLocaleString();
    if (far < 1) element.textContent = minutes > 0.05 ? "within a minute" : "just now";
    else if (far < 60) element.textContent = format.format(Math.round(minutes), "minute");
    else if (far < 36 * 60) element.textContent = format.format(Math.round(minutes / 60), "hour");
    else element.textContent = time.toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  }
}

/** @param {HTMLElement} live */
async function refresh(live) {
  const answer = await fetch(live.dataset.poll ?? "", { redirect: "manual" });
  if (answer.type === "opaqueredirect") return location.reload();
  if (!answer.ok || (await answer.text()) === live.dataset.revision) return;
  if (live.dataset.onChange === "warn") {
    // What someone is about to decide on is never swapped under them.
    for (const banner of all("#changed")) banner.hidden = false;
    for (const button of all("[data-decides] button")) button.setAttribute("disabled", "");
    return;
  }
  const page = new DOMParser().parseFromString(await (await fetch(location.href)).text(), "text/html");
  const fresh = page.getElementById("live");
  if (!fresh) return;
  const focused = live.contains(document.activeElement) && document.activeElement?.getAttribute("href");
  live.replaceWith(fresh);
  document.title = page.title;
  all("#live a")
    .find((link) => link.getAttribute("href") === focused)
    ?.focus();
}

async function poll() {
  const live = document.getElementById("live");
  if (live && !document.hidden) await refresh(live).catch(() => {}); // The sidecar may be restarting.
  showTimes();
  setTimeout(poll, POLL_MS);
}

document.addEventListener("keydown", (event) => {
  const target = /** @type {HTMLElement} */ (event.target);
  if (event.key === "Escape") {
    for (const open of all(".reject[open]")) open.removeAttribute("open");
    return target.blur();
  }
  if (event.ctrlKey || event.metaKey || event.altKey || target.matches("input:not([type=checkbox]), textarea")) return;
  if (event.key === "j" || event.key === "k") {
    const rows = all("[data-row]");
    return rows[Math.max(0, rows.indexOf(target) + (event.key === "j" ? 1 : -1))]?.focus();
  }
  const control = all("[data-key]").find((element) => element.dataset.key === event.key);
  if (!control || event.repeat) return;
  event.preventDefault();
  // A button only takes the focus, so that no single key decides anything.
  if (control.matches("a, summary")) control.click();
  else control.focus();
});

for (const reject of all(".reject")) {
  reject.addEventListener("toggle", () => (reject.querySelector("input") ?? reject.querySelector("textarea"))?.focus());
}

showTimes();
setTimeout(poll, POLL_MS);
