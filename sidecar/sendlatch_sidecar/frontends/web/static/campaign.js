// A campaign's ticks, its counts, and what others decide meanwhile.
//
// A tick is remembered for this tab and sign-in, under what its checkbox quotes: the grant's id and fingerprint. So it
// outlasts Back and Reload, and can pass neither to another draft nor to a changed one.

// Ticks in other campaigns are kept up to this many.
const MAX_ELSEWHERE = 5000;

const choices = /** @type {HTMLFormElement | null} */ (document.getElementById("choices"));
const form = choices ?? /** @type {HTMLFormElement | null} */ (document.getElementById("second-step"));
const boxes = /** @type {HTMLInputElement[]} */ ([...(form?.querySelectorAll("[type=checkbox]") ?? [])]);
const rowOf = (/** @type {HTMLInputElement} */ box) => /** @type {HTMLElement} */ (box.closest("tbody"));
const idOf = (/** @type {string} */ quoted) => quoted.split(":")[0];
const grouped = (/** @type {number} */ count) => count.toLocaleString("en");

/** @param {string} name */
function keyFor(name) {
  return `${name} ${document.querySelector("[name=csrf]")?.getAttribute("value")?.slice(0, 12)}`;
}

/** @param {string} name @returns {string[]} */
const recalled = (name) => JSON.parse(sessionStorage.getItem(keyFor(name)) ?? "[]");

/** @param {string} name @param {string[]} values */
function remember(name, values) {
  try {
    sessionStorage.setItem(keyFor(name), JSON.stringify(values));
  } catch {
    // There is no room. Older ticks must not stand in for these.
    sessionStorage.removeItem(keyFor(name));
  }
}

function count() {
  if (!form) return;
  const sent = new FormData(form);
  const chosen = sent.getAll("shown").length + sent.getAll("understood").length;
  for (const control of /** @type {NodeListOf<HTMLElement>} */ (form.querySelectorAll("[data-counts]"))) {
    control.textContent = control.dataset.counts?.replace("#", grouped(chosen)) ?? "";
    if (control.matches("button")) control.toggleAttribute("disabled", !chosen);
  }
  const all = form.querySelector("[data-tick=all]");
  const open = boxes.filter((box) => !box.disabled);
  const dangerous = all ? open.filter(isDangerous).length : 0;
  all?.toggleAttribute("disabled", open.length === dangerous);
  if (all) all.textContent = `Tick all ${grouped(open.length - dangerous)}${dangerous ? " without danger" : ""}`;
}

/** @param {HTMLInputElement} box */
function isDangerous(box) {
  return rowOf(box).classList.contains("danger");
}

function keepTicks() {
  const here = new Set(boxes.map((box) => box.value));
  const elsewhere = recalled("ticked").filter((value) => !here.has(value));
  const ticked = boxes.filter((box) => box.checked).map((box) => box.value);
  remember("ticked", [...elsewhere.slice(-MAX_ELSEWHERE), ...ticked]);
  count();
}

/** @param {string[]} ids */
function forget(ids) {
  const gone = new Set(ids);
  const kept = recalled("ticked").filter((value) => !gone.has(idOf(value)));
  remember("ticked", kept);
}

function restoreTicks() {
  const ticked = new Set(choices ? recalled("ticked") : []);
  for (const box of boxes) box.checked = !box.disabled && ticked.has(box.value);
  count();
}

/**
 * Rows are struck out where they stand, so that none moves under a finger.
 * @param {HTMLFormElement} asking
 * @param {string[]} known
 */
async function showChanges(asking, known) {
  const body = new URLSearchParams(/** @type {any} */ (new FormData(asking)));
  body.set("known", known.join(" "));
  const answer = await fetch(asking.action, { method: "POST", body, redirect: "manual" });
  if (!answer.ok) return;
  const list = new DOMParser().parseFromString(await answer.text(), "text/html").querySelector("ul");
  const banner = document.getElementById("meanwhile");
  if (!list || !banner) return;
  for (const item of [...list.querySelectorAll("li")]) {
    const row = document.getElementById(item.dataset.id ?? "");
    if (!row && "yours" in item.dataset) item.remove();
    if (!row || !("gone" in item.dataset || "yours" in item.dataset)) continue;
    row.classList.add("gone");
    for (const control of row.querySelectorAll("input, button")) control.setAttribute("disabled", "");
    for (const box of row.querySelectorAll("input")) box.checked = false;
  }
  const title = document.createElement("strong");
  title.textContent = `Decided meanwhile: ${grouped(list.children.length)}`;
  banner.replaceChildren(title, list);
  banner.tabIndex = 0;
  banner.hidden = !list.children.length;
  count();
}

/** @param {HTMLFormElement} asking */
function watch(asking) {
  const rows = /** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll("tbody[data-approvals]"));
  const here = new Set([...rows].map((row) => `${row.id}:${row.dataset.approvals}`));
  const [task, ...last] = recalled("shown");
  const missed = task === choices?.dataset.task ? last.filter((one) => !here.has(one)) : [];
  remember("shown", [choices?.dataset.task ?? "", ...here]);
  let asked = Promise.resolve();
  // What the page had last time comes last, so that it is what a draft is compared with.
  const ask = () => (asked = asked.then(() => showChanges(asking, [...here, ...missed])).catch(() => {}));
  if (missed.length) ask();
  // live.js says so when anything has changed.
  document.querySelector("main")?.addEventListener("change", (event) => event.target === event.currentTarget && ask());
}

// A decision uses its ticks up, so that a draft which was declined, or comes back to review, is not chosen.
forget(document.querySelector("[data-decided]")?.getAttribute("data-decided")?.split(" ") ?? []);
if (!choices) form?.addEventListener("submit", () => forget(boxes.map((box) => idOf(box.value))));
restoreTicks();
addEventListener("pageshow", (event) => event.persisted && restoreTicks());
form?.addEventListener("change", choices ? keepTicks : count);
for (const button of /** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll("[data-tick]"))) {
  button.hidden = false;
  button.addEventListener("click", () => {
    for (const box of boxes.filter((box) => !box.disabled)) {
      if (button.dataset.tick === "none") box.checked = false;
      else if (!isDangerous(box)) box.checked = true;
    }
    keepTicks();
  });
}
const asking = /** @type {HTMLFormElement | null} */ (document.getElementById("changes"));
if (asking) watch(asking);
