// Runs in the outer page. The frames that hold the mail run no script.
async ({ sources, width, dark, room, marker }) => {
  const placed = [];
  let top = 0;
  const frames = [...document.querySelectorAll("iframe")];
  const look = `position:absolute;left:0;border:0;width:${width}px;` +
    (dark ? "color-scheme:dark;background:#121212" : "color-scheme:light;background:#fff");

  // Writing into an open frame parses as a load does, quirks mode included, and is many times quicker.
  const used = frames.slice(0, sources.length);
  frames.forEach((frame, index) => (frame.style.cssText = index < used.length ? `${look};height:64px` : "display:none"));
  used.forEach(({ contentDocument: mail }, index) => {
    // What these set outlives the document, unless it is undone.
    mail.body?.removeAttribute("link");
    mail.querySelectorAll("meta").forEach((meta) => meta.remove());
    mail.open();
    mail.write(sources[index]);
    mail.close();
  });
  do await new Promise((resolve) => setTimeout(resolve));
  while (used.some((frame) => frame.contentDocument.readyState !== "complete"));

  const heights = used.map(({ contentDocument: mail }) => {
    for (const animation of mail.getAnimations()) {
      if (animation.effect.getComputedTiming().endTime === Infinity) animation.cancel();
      else animation.finish();
    }
    // A bar with no value keeps moving, which would pass for a word.
    mail.querySelectorAll("progress:indeterminate").forEach((bar) => (bar.value = 0));
    const { documentElement: root, body } = mail;
    return Math.min(room, Math.max(64, root.scrollHeight, body?.scrollHeight ?? 0));
  });
  used.forEach((frame, index) => {
    if (placed.length < index || top + heights[index] > room) return (frame.style.display = "none");
    Object.assign(frame.style, { top: `${top}px`, height: `${heights[index]}px` });
    placed.push({ top, height: heights[index] });
    top += heights[index];
  });

  const describe = (mail) => {
    const boxes = {}, range = mail.createRange(), walker = mail.createTreeWalker(mail, NodeFilter.SHOW_TEXT | NodeFilter.SHOW_CDATA_SECTION);
    while (walker.nextNode()) {
      for (const match of walker.currentNode.data.matchAll(new RegExp(marker, "g"))) {
        range.setStart(walker.currentNode, match.index);
        range.setEnd(walker.currentNode, match.index + match[0].length);
        const { left, top, right, bottom } = range.getBoundingClientRect();
        if (right > left) boxes[match[0]] = [left, top, right, bottom];
      }
    }
    const links = [...mail.querySelectorAll(":any-link")]
      .filter((link) => link.localName === "area" || link.checkVisibility() || link.innerText && link.querySelector("*")?.checkVisibility())
      .map((link) => {
        const own = link.cloneNode(true);
        own.querySelectorAll("a").forEach((inner) => inner.remove());
        return [link.getAttribute("href") ?? link.getAttribute("xlink:href") ?? "", own.textContent];
      });
    return { boxes, links, text: mail.body?.innerText ?? "" };
  };
  return placed.map((place, index) => ({ ...place, ...describe(used[index].contentDocument) }));
}
