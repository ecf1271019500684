// Keys and counts. Every decision is a plain form, and works without this file.

/** @param {string} selector */
const all = (selector) => /** @type {HTMLElement[]} */ ([...document.querySelectorAll(selector)]);

/** Keeps a list's ticks across Back and Reload, and its "All" box and button true to them. @param {Event} [event] */
function followTicks(event) {
  for (const every of /** @type {HTMLInputElement[]} */ (all("[data-tick-all]"))) {
    const form = /** @type {HTMLFormElement} */ (every.form);
    const ticks = /** @type {HTMLInputElement[]} */ ([...form.querySelectorAll("[type=checkbox][name]")]);
    // "All" ticks nothing that has a Danger flag.
    const ordinary = ticks.filter((tick) => !tick.hasAttribute("data-singly"));
    if (event?.target === every) for (const tick of every.checked ? ordinary : ticks) tick.checked = every.checked;
    else if (!ticks.some((tick) => tick === event?.target)) {
      const chosen = JSON.parse(sessionStorage.getItem(form.action) ?? "{}");
      for (const tick of ticks) tick.checked = chosen[tick.value] ?? tick.checked;
    }
    if (event?.isTrusted && event.type === "change") {
      const chosen = Object.fromEntries(ticks.map((tick) => [tick.value, tick.checked]));
      sessionStorage.setItem(form.action, JSON.stringify(chosen));
    }
    const ticked = ticks.filter((tick) => tick.checked).length;
    every.checked = ticked > 0 && ordinary.every((tick) => tick.checked);
    for (const count of form.querySelectorAll("[data-count]")) {
      count.textContent = ticked.toLocaleString("en");
      count.closest("button")?.toggleAttribute("disabled", !ticked);
    }
  }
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
  if (!control || control.inert || event.repeat) return;
  event.preventDefault();
  // A button only takes the focus, so that no single key decides anything.
  if (control.matches("a, summary")) control.click();
  else control.focus();
});

for (const reject of all(".reject")) {
  reject.addEventListener("toggle", () => (reject.querySelector("input") ?? reject.querySelector("textarea"))?.focus());
}

document.addEventListener("change", followTicks);
followTicks();
