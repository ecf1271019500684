// Keeps Undo within reach of Reload and Back. A page that answers a form has no address of its own, and the emails
// that it follows are too many for one, so they are kept with its entry in the history.

const ids = /** @type {HTMLInputElement} */ (document.querySelector("#follow [name=ids]"));
const heading = /** @type {HTMLElement} */ (document.querySelector("h1"));

if (location.pathname === "/outcome") {
  ids.value = history.state?.ids ?? "";
  if (ids.value) heading.textContent = history.state.heading;
} else if (document.querySelector("#undo form")) {
  const form = /** @type {HTMLFormElement} */ (ids.form);
  history.replaceState({ ids: ids.value, heading: heading.textContent }, "", form.action);
}

export {};
