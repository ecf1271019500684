// Fits the frame of an HTML body to the email. Until it does, a banner says that the frame may not show it all.

const MAX_HEIGHT = 10_000;
const MIN_HEIGHT = 40;
// Any smaller, ordinary text could not be read.
const MIN_SCALE = 0.4;

/**
 * @param {HTMLIFrameElement} frame
 * @param {HTMLElement} box
 * @param {HTMLElement} banner
 */
function fit(frame, box, banner) {
  const mail = frame.contentDocument;
  if (!mail || mail.URL === "about:blank" || mail.readyState !== "complete") return;
  const view = mail.scrollingElement ?? mail.documentElement;
  const room = box.clientWidth;
  const size = (/** @type {number} */ width, /** @type {number} */ height) => {
    frame.style.width = `${width}px`;
    frame.style.height = `${height}px`;
  };
  // The box keeps its height meanwhile, so that the page does not jump.
  box.style.height = `${box.offsetHeight}px`;
  size(room, MAX_HEIGHT);
  let width = room;
  // A wider frame can switch the email to a wider layout, and a taller one can stretch it.
  for (let pass = 0; pass < 3 && view.scrollWidth > view.clientWidth; pass++) {
    width = Math.min(width + view.scrollWidth - view.clientWidth, Math.floor(room / MIN_SCALE));
    size(width, MAX_HEIGHT);
  }
  let height = MIN_HEIGHT;
  size(width, height);
  for (let pass = 0; pass < 3 && view.scrollHeight > view.clientHeight; pass++) {
    height = Math.min(height + view.scrollHeight - view.clientHeight, MAX_HEIGHT);
    size(width, height);
  }
  frame.style.transform = `scale(${room / width})`;
  box.style.height = `${Math.ceil((height * room) / width) + box.offsetHeight - box.clientHeight}px`;
  banner.hidden = !overflows(view) && !holdsScroller(mail);
}

/** @param {Element} element */
function overflows(element) {
  return element.scrollHeight > element.clientHeight + 1 || element.scrollWidth > element.clientWidth + 1;
}

/** @param {Document} mail */
function holdsScroller(mail) {
  const scrolls = (/** @type {Element} */ element) => /auto|scroll/.test(getComputedStyle(element).overflow);
  return [...mail.querySelectorAll("body, body *")].some((element) => overflows(element) && scrolls(element));
}

const frame = document.querySelector("iframe");
const box = frame?.parentElement;
const banner = document.getElementById("cut");
if (frame && box && banner) {
  let fitted = 0;
  frame.addEventListener("load", () => fit(frame, box, banner));
  // A phone reports a resize whenever its address bar moves.
  const refit = () => {
    if (box.clientWidth !== fitted) fit(frame, box, banner);
    fitted = box.clientWidth;
  };
  addEventListener("resize", refit);
  refit();
}
