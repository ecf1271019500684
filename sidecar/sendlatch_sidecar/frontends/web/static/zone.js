// Tells the sidecar the browser's time zone, in which it then reads dates and counts days.

const named = Intl.DateTimeFormat().resolvedOptions().timeZone;
// A browser whose system has no named zone gives nothing, an offset or Etc/Unknown. Each page says which zone it used.
const zone = named && !/^[+-]|Unknown/.test(named) ? named : "UTC";

/** @param {string} address */
function withZone(address) {
  const url = new URL(address);
  url.searchParams.set("zone", zone);
  return url.href;
}

for (const input of document.querySelectorAll("input[name=zone]")) input.setAttribute("value", zone);

document.addEventListener("click", (event) => {
  const link = /** @type {Element} */ (event.target).closest("a[data-zoned]");
  if (link instanceof HTMLAnchorElement) link.href = withZone(link.href);
});

// An address that was typed has no zone, and was read in UTC.
if (zone !== "UTC" && document.querySelector("[data-zoneless]")) location.replace(withZone(location.href));

export {};
