// Keeps the preview of an edit in step with the form. The sidecar makes it, so it is the HTML that would be sent.

const CHECK_MS = 300;
const RETRY_MS = 3000;

const form = /** @type {HTMLFormElement} */ (document.getElementById("edit"));
const frame = /** @type {HTMLIFrameElement} */ (form.querySelector("iframe"));
const behind = /** @type {HTMLElement} */ (document.getElementById("behind"));

function bodies() {
  const fields = new FormData(form);
  return JSON.stringify(["text", "html", "remove"].map((name) => fields.getAll(name)));
}

/** What the frame shows. It starts with the agent's draft, which the form may not hold. */
let previewed = "";

async function update() {
  const mail = frame.contentDocument;
  if (!mail || mail.URL === "about:blank" || mail.readyState !== "complete") return;
  const typed = bodies();
  if (typed === previewed) return;
  const body = new URLSearchParams(/** @type {string[][]} */ ([...new FormData(form)]));
  body.delete("shown"); // Nobody has pressed anything, so this must not hold what an approval takes.
  const answer = await fetch(`${location.pathname}/preview`, { method: "POST", body, redirect: "error" });
  if (!answer.ok) throw new Error(answer.statusText);
  // Written into the frame's own document, where its sandbox holds. Loading a new one would add a step to Back.
  mail.documentElement.innerHTML = await answer.text();
  frame.dispatchEvent(new Event("load"));
  previewed = typed;
  behind.hidden = true;
}

async function follow() {
  try {
    await update();
    setTimeout(follow, CHECK_MS);
  } catch {
    behind.hidden = false;
    setTimeout(follow, RETRY_MS);
  }
}

follow();
