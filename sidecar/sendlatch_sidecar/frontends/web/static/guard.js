// No slip decides. This covers every button, checkbox and radio of every POST form, with no markup:
//
// 1. A control takes only a press that began after it had been in sight, and in place, for a moment. The moment starts
//    again when it appears or moves, when its page comes back or to the front, and when a press is ignored.
// 2. The moment is longer where the last tap fell, on this page or the one before.
// 3. A held key presses nothing, and Enter on a checkbox submits nothing.
// 4. A page submits once, and neither Reload nor Back submits it again.
//
// It blocks the parser, so that it runs before any control exists. guard.css hides them if it fails to load.
{
  // Longer than it takes to see that the page has changed and stop a finger.
  const SETTLE_MS = 600;
  // Longer than the slowest double click that a system's settings allow.
  const UNDER_FINGER_MS = 1200;
  const FINGER_PX = 32;
  const MOVED_PX = 12;
  // A navigation that is cancelled gives no event, and must not leave the page dead.
  const SUBMITTING_MS = 15_000;
  const NOTICE_MS = 4000;
  const CONTROLS = "button, input:is([type=submit], [type=image], [type=checkbox], [type=radio])";

  /** @typedef {HTMLButtonElement | HTMLInputElement} Control */
  /** @type {WeakMap<Element, {armedAt: number, x: number, y: number, scroll: number, height: number}>} */
  let places = new WeakMap();
  /** @type {WeakSet<EventTarget>} */
  const typedIn = new WeakSet();
  /** The press that is under way. @type {{at: number, what: string, typed?: boolean} | null} */
  let press = null;
  /** @type {number[]} */
  let lastTap = [];
  let submittedAt = -Infinity;
  let inPreview = false;
  let unsettled = true;
  let noticeTimer = 0;

  const submitting = () => performance.now() - submittedAt < SUBMITTING_MS;

  /** @param {Element | null | undefined} element @returns {element is Control} */
  const guarded = (element) => {
    const form = element?.matches(CONTROLS) && /** @type {Control} */ (element).form;
    return !!form && form.getAttribute("method")?.toLowerCase() === "post" && !form.hasAttribute("data-harmless");
  };

  /** @param {Control} control */
  const underFinger = (control) =>
    // If the last page could not pass its tap on, that may have fallen anywhere.
    (!lastTap.length && document.documentElement.classList.contains("no-sessionStorage")) ||
    [control, ...(control.labels ?? [])].some((element) => {
      const [x, y] = lastTap;
      const box = element.getBoundingClientRect();
      return Math.max(box.left - x, x - box.right, box.top - y, y - box.bottom) < FINGER_PX;
    });

  /** Notes where a control is, and gives the time from which it may be pressed. @param {Control} control */
  const armedAt = (control) => {
    const inSight = () => control.checkVisibility?.() ?? control.getClientRects().length > 0;
    // Until it is parsed, a form may lack some of its fields.
    if (document.hidden || document.readyState === "loading" || !inSight()) {
      places.delete(control);
      return Infinity;
    }
    const box = control.getBoundingClientRect();
    const here = { x: box.left + box.width / 2, y: box.top + box.height / 2, scroll: 0 };
    for (let around = control.parentElement; around; around = around.parentElement) {
      here.scroll += around.scrollTop + around.scrollLeft;
    }
    const height = document.documentElement.scrollHeight;
    let place = places.get(control);
    // Scrolling is the reviewer's own doing, unless a change in the page's height forced it.
    if (place && place.scroll !== here.scroll && place.height === height) Object.assign(place, here);
    if (!place || Math.hypot(place.x - here.x, place.y - here.y) > MOVED_PX) {
      place = { ...here, height, armedAt: performance.now() + (underFinger(control) ? UNDER_FINGER_MS : SETTLE_MS) };
      places.set(control, place);
    }
    Object.assign(place, { height, scroll: here.scroll });
    return place.armedAt;
  };

  const sweep = () => {
    const controls = [...document.querySelectorAll(CONTROLS)].filter(guarded);
    const times = controls.map(armedAt); // Every read before any write, so that the page is laid out once.
    const [now, busy] = [performance.now(), submitting()];
    unsettled = busy || times.some((time) => time > now && time < Infinity);
    controls.forEach((control, index) => {
      if (times[index] <= now && !busy) control.removeAttribute("aria-disabled");
      else if (!control.hasAttribute("aria-disabled")) control.setAttribute("aria-disabled", "true");
    });
  };

  const disarm = () => {
    places = new WeakMap();
    sweep();
  };

  /** @param {Event} event @param {string} words */
  const ignore = (event, words) => {
    event.preventDefault();
    event.stopImmediatePropagation();
    const notice = document.getElementById("ignored");
    if (!notice) return;
    notice.textContent = words;
    clearTimeout(noticeTimer);
    noticeTimer = setTimeout(() => notice.replaceChildren(), NOTICE_MS);
  };

  /** @param {Event} event @param {Control} control */
  const check = (event, control) => {
    const { at, what, typed } = press ?? { at: performance.now(), what: "press", typed: false };
    if (submitting()) return ignore(event, `That ${what} was ignored. The last one is still on its way.`);
    if (typed || at >= armedAt(control)) return;
    const place = places.get(control);
    if (place) place.armedAt = Math.max(place.armedAt, performance.now() + SETTLE_MS);
    const why = at === -Infinity ? "it was held down" : "the page had only just changed";
    ignore(event, `That ${what} was ignored, as ${why}. Look, then press again.`);
    sweep();
  };

  /**
   * @template {keyof WindowEventMap} K
   * @param {K} type
   * @param {(event: WindowEventMap[K], target: Element) => void} listener
   */
  const before = (type, listener) =>
    addEventListener(type, (event) => listener(event, /** @type {Element} */ (event.target)), true);

  before("pointerdown", (event) => {
    sweep(); // First, since a control that has just moved is judged by the tap before this one.
    press = { at: event.timeStamp, what: event.pointerType === "mouse" ? "click" : "tap" };
    lastTap = [event.clientX, event.clientY];
    sessionStorage.setItem("tap", lastTap.join());
  });
  before("input", (event, target) => event.isTrusted && typedIn.add(target));
  before("keydown", (event, target) => {
    const tick = target.matches("[type=checkbox], [type=radio]");
    const inField = target.matches("input, textarea") && !tick && !guarded(target);
    // Whoever has typed in a field of this page means their Enter for this page.
    const typed = inField && typedIn.has(target) && !event.repeat;
    press = { at: event.repeat ? -Infinity : event.timeStamp, what: "key", typed };
    if (tick && event.key === "Enter") return ignore(event, "Enter was ignored here. Space ticks, and buttons decide.");
    if (inField || event.ctrlKey || event.metaKey || event.altKey) return;
    const shortcut = document.querySelector(`[data-key="${CSS.escape(event.key)}"]`);
    if (guarded(shortcut)) check(event, shortcut);
  });
  before("click", (event, target) => {
    const control = target.closest(CONTROLS);
    if (guarded(control)) check(event, control);
  });
  // A press ends after the click that it causes, which comes later in the same task.
  for (const type of /** @type {const} */ (["click", "keyup", "pointercancel"])) {
    before(type, () => {
      const ending = press;
      setTimeout(() => {
        if (press === ending) press = null;
      });
    });
  }

  before("submit", (event) => {
    if (submitting()) ignore(event, "That press was ignored. The last one is still on its way.");
  });
  addEventListener("submit", (event) => {
    const form = /** @type {HTMLFormElement} */ (event.target);
    const elsewhere = event.submitter?.getAttribute("formtarget") || form.getAttribute("target");
    if (event.defaultPrevented || elsewhere || form.getAttribute("method")?.toLowerCase() !== "post") return;
    submittedAt = performance.now();
    sweep();
  });

  addEventListener("pageshow", (event) => {
    if (!event.persisted) return;
    submittedAt = -Infinity;
    recallTap();
    if (guarded(document.activeElement)) document.activeElement.blur();
    disarm();
  });
  addEventListener("blur", () => {
    inPreview = document.activeElement instanceof HTMLIFrameElement;
  });
  addEventListener("focus", () => {
    if (!inPreview) disarm();
    inPreview = false;
  });
  document.addEventListener("visibilitychange", disarm);

  const recallTap = () => {
    lastTap = sessionStorage.getItem("tap")?.split(",").map(Number) ?? [];
  };
  // The observers mark a control before it is painted, and the timer arms it.
  const watched = { subtree: true, childList: true, attributeFilter: ["hidden", "open", "class", "style"] };
  new MutationObserver(sweep).observe(document, watched);
  new ResizeObserver(sweep).observe(document.documentElement);
  addEventListener("resize", sweep);
  before("scroll", () => {
    unsettled = true;
  });
  setInterval(() => unsettled && sweep(), 50);
  // The moment counts from the first frame that shows the whole page, however long that took to draw.
  document.addEventListener("DOMContentLoaded", () => requestAnimationFrame(disarm));

  // Some forms are answered in place, as a refused one is. This makes that entry in the history a GET.
  if (document.documentElement.hasAttribute("data-posted")) history.replaceState(history.state, "", location.href);
  recallTap();
  document.documentElement.classList.add("guarded");
}
