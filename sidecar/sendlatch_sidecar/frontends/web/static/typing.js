// Gives an edit back after Reload or Back. A browser does not for Reload, nor for a page that answered a form.

const KEY = "edit";

const form = /** @type {HTMLFormElement} */ (document.getElementById("edit"));
const draft = ["csrf", "shown"].map((name) => new FormData(form).get(name)).join();
// Accepting a warning is a decision, so it is never given back.
const typed = "[for] + :is(input, textarea), [name=remove]";
const fields = /** @type {HTMLInputElement[]} */ ([...form.querySelectorAll(typed)]);
const [arrival] = /** @type {PerformanceNavigationTiming[]} */ (performance.getEntriesByType("navigation"));
const kept = JSON.parse(sessionStorage.getItem(KEY) ?? "{}");
const entered = () => fields.map(({ type, checked, value }) => (type === "checkbox" ? { checked } : { value }));

if (arrival?.type !== "navigate" && kept.draft === draft && JSON.stringify(kept.fields) !== JSON.stringify(entered())) {
  for (const [index, field] of fields.entries()) Object.assign(field, kept.fields[index]);
  document.getElementById("given-back")?.removeAttribute("hidden");
}

addEventListener("pagehide", () => {
  // First, so that older typing cannot stand in for this if there is no room for it.
  sessionStorage.removeItem(KEY);
  sessionStorage.setItem(KEY, JSON.stringify({ draft, fields: entered() }));
});

export {};
