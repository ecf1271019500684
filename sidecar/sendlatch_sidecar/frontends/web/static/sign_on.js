// Finishes a single sign-on without a click. Sent before the page has loaded, the form takes the page's place in the
// history, so Back does not come here again. The button goes, since the provider takes its code only once.
{
  const form = /** @type {HTMLFormElement} */ (document.getElementById("signing-on"));
  form.querySelector("button")?.remove();
  form.submit();
}
