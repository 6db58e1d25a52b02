// The server renders every page. This script keeps one up to date, and adds a few conveniences.
"use strict";

(() => {
  const themeKey = "dunnage-theme";
  const typingPause = 200;
  const retryPause = 3000;

  /** @type {EventSource | undefined} */
  let stream;

  /** @param {string} id */
  const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

  /**
   * Makes a node like another by the smallest changes, so that focus, scroll and selection stay.
   * @param {Node} live
   * @param {Node} fresh
   */
  function morph(live, fresh) {
    if (!(live instanceof Element && fresh instanceof Element)) {
      if (live.nodeValue !== fresh.nodeValue) live.nodeValue = fresh.nodeValue;
      return;
    }
    // Keep what the user has typed, and which sections they have opened.
    if (live instanceof HTMLInputElement || live.localName === "noscript" || live.isEqualNode(fresh)) return;
    for (const name of new Set([...live.getAttributeNames(), ...fresh.getAttributeNames()])) {
      const value = fresh.getAttribute(name);
      if (name === "open" || value === live.getAttribute(name)) continue;
      if (value === null) live.removeAttribute(name);
      else live.setAttribute(name, value);
    }
    morphChildren(live, fresh);
  }

  /**
   * Pairs children by id, and those without one by tag, in order.
   * @param {Element} live
   * @param {Element} fresh
   */
  function morphChildren(live, fresh) {
    /** @param {Node} node */
    const keyOf = (node) => (node instanceof Element ? `${node.nodeName}#${node.id}` : node.nodeName);
    /** @type {Map<string, ChildNode[]>} */
    const spare = new Map();
    for (const node of [...live.childNodes].reverse()) {
      const alike = spare.get(keyOf(node)) ?? [];
      alike.push(node);
      spare.set(keyOf(node), alike);
    }
    const wanted = [...fresh.childNodes].map((node) => {
      const match = spare.get(keyOf(node))?.pop();
      if (match) morph(match, node);
      return match ?? node;
    });
    for (const node of [...spare.values()].flat()) node.remove();
    // Moving a node takes the focus from it, so the others move around that one.
    let next = live.firstChild;
    for (const node of wanted) {
      if (node === next || node.contains(document.activeElement)) next = node.nextSibling;
      else live.insertBefore(node, next);
    }
  }

  /** @param {"Live" | "Offline" | "Cluster unreachable"} state */
  function show(state) {
    const indicator = byId("live");
    if (indicator.dataset.state !== state) indicator.textContent = indicator.dataset.state = state;
  }

  // A browser has few connections to a host, so a hidden page closes its stream.
  function connect() {
    stream?.close();
    if (document.hidden || !byId("main").hasAttribute("data-live")) return;
    let paused = false;
    stream = new EventSource(location.href);
    stream.onmessage = (/** @type {MessageEvent<string>} */ event) => {
      const page = new DOMParser().parseFromString(JSON.parse(event.data), "text/html");
      document.title = page.title;
      morph(byId("main"), /** @type {HTMLElement} */ (page.getElementById("main")));
      highlight();
    };
    stream.addEventListener("cluster", (/** @type {MessageEvent<string>} */ event) => {
      show(JSON.parse(event.data).reachable ? "Live" : "Cluster unreachable");
    });
    stream.addEventListener("pause", () => (paused = true));
    stream.onerror = () => {
      if (!paused) show("Offline");
      paused = false;
      if (stream?.readyState === EventSource.CLOSED) void recover();
    };
  }

  // A browser gives up on a stream that gets an HTTP error, as from a proxy while the console restarts. If the visitor
  // is no longer signed in, the page is loaded again, which leads to the sign-in. Otherwise the stream is tried again.
  async function recover() {
    const answer = await fetch("/api/v1/", { redirect: "manual" }).catch(() => undefined);
    if (answer?.status === 401 || answer?.type === "opaqueredirect") location.reload();
    else setTimeout(connect, retryPause);
  }

  /**
   * Puts a form's values into the page's URL, and loads that page. A field that is not valid is left out, and holds up no other.
   * @param {HTMLFormElement} form
   */
  function filter(form) {
    const address = new URL(form.action);
    for (const [name, value] of new FormData(form)) {
      const isValid = !form.querySelector(`[name="${name}"]:invalid`);
      if (value !== "" && isValid) address.searchParams.set(name, String(value));
    }
    history.replaceState(null, "", address);
    byId("main").setAttribute("aria-busy", "true");
    connect();
  }

  // Marks the box of the graph that has the pointer or the focus, and what is joined to it.
  function highlight() {
    for (const element of document.querySelectorAll(".lit")) element.classList.remove("lit");
    const box = document.querySelector(".box:hover") ?? document.querySelector(".box:focus-visible");
    if (!box) return;
    box.classList.add("lit");
    for (const line of document.querySelectorAll(`.line[data-from="${box.id}"], .line[data-to="${box.id}"]`)) {
      const ends = ["data-from", "data-to", "data-label"].map((name) => byId(line.getAttribute(name) ?? ""));
      for (const element of [line, ...ends]) element.classList.add("lit");
    }
  }

  function offerThemes() {
    const button = byId("theme");
    const isDark = () => (document.documentElement.dataset.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "")) === "dark";
    const label = () => (button.textContent = isDark() ? "Light theme" : "Dark theme");
    button.hidden = false;
    button.onclick = () => {
      localStorage.setItem(themeKey, (document.documentElement.dataset.theme = isDark() ? "light" : "dark"));
      label();
    };
    label();
  }

  function listen() {
    let typing = 0;
    for (const type of ["input", "submit"]) {
      document.addEventListener(type, (event) => {
        const form = /** @type {Element} */ (event.target).closest("form.filters");
        if (!(form instanceof HTMLFormElement)) return;
        event.preventDefault();
        clearTimeout(typing);
        typing = setTimeout(filter, typingPause, form);
      });
    }
    document.addEventListener("keydown", (event) => {
      const search = document.getElementById("q");
      if (event.key !== "/" || !search || event.target instanceof HTMLInputElement) return;
      event.preventDefault();
      search.focus();
    });
    document.addEventListener("click", (event) => {
      const button = event.target;
      if (!(button instanceof HTMLButtonElement) || !button.dataset.copy) return;
      const text = byId(button.dataset.copy);
      getSelection()?.selectAllChildren(text); // A page that is not on loopback has no clipboard API, so the text is selected too.
      void navigator.clipboard?.writeText(text.textContent ?? "");
    });
    for (const type of ["pointerover", "focusin", "focusout"]) document.addEventListener(type, highlight);
    document.addEventListener("visibilitychange", connect);
    addEventListener("pageshow", connect);
    addEventListener("pagehide", () => stream?.close());
  }

  // This runs before the first paint, so that the other theme never flashes.
  const theme = localStorage.getItem(themeKey);
  if (theme) document.documentElement.dataset.theme = theme;
  document.addEventListener("DOMContentLoaded", () => {
    offerThemes();
    listen();
  });
})();
