// Adds this browser's key to every form, and carries a form across a sign-in. It is not deferred, so that no form can
// be sent before it runs. Without storage there is no key, and the sidecar hands a form back itself.
document.addEventListener("DOMContentLoaded", () => {
  const warning = document.getElementById("no-cookies");
  if (!warning) return;
  // biome-ignore lint/suspicious/noDocumentCookie: Chromium's navigator.cookieEnabled is true even if they are blocked.
  document.cookie = "sendlatch-probe=1; SameSite=Strict";
  warning.hidden = document.cookie.includes("sendlatch-probe=");
  // biome-ignore lint/suspicious/noDocumentCookie: As above.
  document.cookie = "sendlatch-probe=; Max-Age=0";
});

if (!document.documentElement.classList.contains("no-localStorage")) {
  const KEY = "sendlatch-key";
  const KEPT = "sendlatch-kept:";
  const KEPT_MS = 24 * 60 * 60_000;

  /** @typedef {{time: number, fields: string, typed: string[]}} Kept */

  const key = () => {
    if (!localStorage.getItem(KEY)) localStorage.setItem(KEY, crypto.getRandomValues(new Uint32Array(8)).join("-"));
    return localStorage.getItem(KEY) ?? "";
  };

  /** @param {HTMLFormElement} form */
  const posts = (form) => form.getAttribute("method")?.toLowerCase() === "post";

  /** @param {HTMLFormElement} form */
  const controls = (form) => /** @type {HTMLInputElement[]} */ ([...form.elements]);

  /** @param {HTMLInputElement} control */
  const isFixed = (control) => ["hidden", "submit", "button"].includes(control.type);

  /** @param {number} age */
  const forget = (age) => {
    for (const [name, value] of Object.entries(localStorage)) {
      if (name.startsWith(KEPT) && Date.now() - JSON.parse(value).time >= age) localStorage.removeItem(name);
    }
  };

  /** @param {HTMLInputElement} carrier */
  const keep = (carrier) => {
    const typed = [...document.querySelectorAll("[data-typed]")].map((text) => text.getAttribute("data-typed"));
    const kept = { time: Date.now(), fields: carrier.value, typed };
    localStorage.setItem(KEPT + carrier.dataset.page, JSON.stringify(kept));
    carrier.disabled = true;
    // So that a reload does not send the form again, when it could be acted on.
    history.replaceState(null, "", carrier.form?.action ?? carrier.dataset.page);
  };

  /**
   * @param {HTMLFormElement} form
   * @param {URLSearchParams} fields
   */
  const resemblance = (form, fields) =>
    controls(form).filter((one) => (isFixed(one) ? fields.getAll(one.name).includes(one.value) : fields.has(one.name)))
      .length;

  /**
   * @param {HTMLInputElement} control
   * @param {string[]} values
   */
  const refill = (control, values) => {
    const state = () => `${control.checked} ${control.value}`;
    const before = state();
    if (["checkbox", "radio"].includes(control.type)) control.checked = values.includes(control.value);
    else control.value = values.find(Boolean) ?? values[0] ?? control.value;
    if (state() === before) return;
    control.closest("details")?.setAttribute("open", "");
    for (const type of ["input", "change"]) control.dispatchEvent(new Event(type, { bubbles: true }));
  };

  /** @param {Kept} kept */
  const giveBack = (kept) => {
    const fields = new URLSearchParams(kept.fields);
    const form = [...document.forms]
      .filter((one) => posts(one) && resemblance(one, fields))
      .sort((one, other) => resemblance(other, fields) - resemblance(one, fields))[0];
    const named = form ? controls(form).filter((control) => control.name) : [];
    for (const control of named) if (!isFixed(control)) refill(control, fields.getAll(control.name));

    const banner = Object.assign(document.createElement("div"), { className: "banner check", role: "status" });
    banner.append("Your sign-in had ended, so nothing was decided. Check what you had entered, and decide again.");
    // The page may have no place for it any more, as when someone else has decided meanwhile.
    const placed = named.filter((control) => !isFixed(control) || fields.getAll(control.name).includes(control.value));
    for (const name of kept.typed.filter((typed) => !placed.some((control) => control.name === typed))) {
      const label = banner.appendChild(document.createElement("p")).appendChild(document.createElement("label"));
      const text = Object.assign(document.createElement("textarea"), { readOnly: true, dir: "auto" });
      text.value = fields.getAll(name).join("\n");
      label.append(`You had typed (${name})`, text);
    }
    document.querySelector("main")?.prepend(banner);
  };

  document.addEventListener("formdata", (event) => {
    const form = /** @type {HTMLFormElement} */ (event.target);
    if (posts(form)) /** @type {FormDataEvent} */ (event).formData.set("key", key());
    if (form.getAttribute("action") === "/logout") forget(Number.NEGATIVE_INFINITY);
  });

  document.addEventListener("DOMContentLoaded", () => {
    forget(KEPT_MS);
    const carrier = /** @type {HTMLInputElement | null} */ (document.getElementById("kept"));
    if (carrier) return keep(carrier);
    const name = KEPT + location.pathname + location.search;
    const kept = localStorage.getItem(name);
    localStorage.removeItem(name);
    if (kept) giveBack(JSON.parse(kept));
  });
}
