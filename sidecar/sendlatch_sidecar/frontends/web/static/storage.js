// A browser may refuse site storage, and then throws at any use of it. The other scripts get a stand-in that lasts as
// long as the page, and a class that tells them so.
for (const name of /** @type {const} */ (["localStorage", "sessionStorage"])) {
  try {
    window[name].getItem("");
  } catch {
    const items = new Map();
    /** @type {Pick<Storage, "getItem" | "setItem" | "removeItem">} */
    const value = {
      getItem: (key) => items.get(key) ?? null,
      setItem: (key, text) => items.set(key, text),
      removeItem: (key) => items.delete(key),
    };
    Object.defineProperty(window, name, { value });
    document.documentElement.classList.add(`no-${name}`);
  }
}
