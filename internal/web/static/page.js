// Pages work without this. It adds the theme switch, and keeps a page up to date.
"use strict";

const root = document.documentElement;

// Storage throws where the browser blocks it; the choice then lasts for one page.
function stored(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

function setTheme(theme) {
  if (theme) root.dataset.theme = theme;
}

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const theme = (root.dataset.theme || system) === "dark" ? "light" : "dark";
  setTheme(theme);
  stored((s) => (theme === system ? s.removeItem("theme") : s.setItem("theme", theme)));
}

// patch makes an element look like its fresh copy, and touches only what
// differs. So focus, selection, scrolling and open folds stay as the reader left them.
function patch(old, fresh) {
  if (old.nodeName !== fresh.nodeName || old.id !== fresh.id) {
    old.replaceWith(fresh);
    return;
  }
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  const children = [...fresh.childNodes];
  const ids = new Set(children.map((child) => child.id));
  for (const child of [...old.children]) {
    if (child.id && !ids.has(child.id)) child.remove();
  }
  let next = old.firstChild;
  for (const child of children) {
    const same = child.id ? [...old.children].find((c) => c.id === child.id) : next && !next.id && next;
    if (!same) {
      old.insertBefore(child, next);
      continue;
    }
    dropUpTo(next, same);
    next = same.nextSibling;
    patch(same, child);
  }
  dropUpTo(next, null);
}

function dropUpTo(node, end) {
  while (node && node !== end) {
    const following = node.nextSibling;
    node.remove();
    node = following;
  }
}

// A live page says how many milliseconds it stays fresh.
function refreshLater() {
  const main = document.querySelector("main[data-live]");
  if (main) setTimeout(refresh, Number(main.dataset.live), main);
}

async function refresh(main) {
  if (!document.hidden) {
    const offline = document.getElementById("offline");
    try {
      const response = await fetch(location.href, { signal: AbortSignal.timeout(20000) });
      if (response.status === 401) return location.reload();
      offline.hidden = response.ok;
      if (response.ok) {
        const page = new DOMParser().parseFromString(await response.text(), "text/html");
        document.title = page.title;
        patch(main, page.querySelector("main"));
      }
    } catch {
      offline.hidden = false;
    }
  }
  refreshLater();
}

setTheme(stored((s) => s.getItem("theme")));

addEventListener("DOMContentLoaded", () => {
  const button = document.getElementById("theme");
  button.hidden = false;
  button.addEventListener("click", switchTheme);
  refreshLater();
});

addEventListener("keydown", (event) => {
  const question = document.querySelector(".confirm[open]");
  if (event.key === "Escape" && question) {
    question.open = false;
    question.querySelector("summary").focus();
  }
});
