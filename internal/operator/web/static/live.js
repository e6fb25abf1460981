// Keeps the page up to date. It fetches the page again, and replaces only the parts that have changed, so that
// the focus, a selection and what is being typed all stay. The children of an element with data-live have IDs.
"use strict";

const settled = "settled" in document.body.dataset;

function isSelected(element) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.containsNode(element, true);
}

function replace(old, fresh) {
  const focusable = "a, button, [tabindex]";
  const focused = [...old.querySelectorAll(focusable)].indexOf(document.activeElement);
  const scrolled = [...old.querySelectorAll("pre")].map((pre) => {
    const followsEnd = pre.matches(".log") && pre.scrollTop + pre.clientHeight >= pre.scrollHeight - 4;
    return followsEnd ? Infinity : pre.scrollTop;
  });
  old.replaceWith(fresh);
  fresh.querySelectorAll("pre").forEach((pre, i) => (pre.scrollTop = Math.min(scrolled[i] ?? 0, pre.scrollHeight)));
  fresh.querySelectorAll(focusable)[focused]?.focus({ preventScroll: true });
}

function update(parent, freshParent) {
  const wanted = [...freshParent.children];
  const ids = new Set(wanted.map((child) => child.id));
  [...parent.children].filter((child) => !ids.has(child.id)).forEach((child) => child.remove());
  wanted.forEach((fresh, i) => {
    const old = [...parent.children].find((child) => child.id === fresh.id);
    if (!old || old !== parent.children[i]) {
      old?.remove();
      parent.insertBefore(fresh, parent.children[i] ?? null);
    } else if ("live" in fresh.dataset && "live" in old.dataset) {
      update(old, fresh);
    } else if (!("keep" in old.dataset) && !old.isEqualNode(fresh) && !isSelected(old)) {
      replace(old, fresh);
    }
  });
}

async function refresh(onlyStatus) {
  const response = await fetch(onlyStatus ? "status" : location.href, { signal: AbortSignal.timeout(60000) });
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const id of onlyStatus ? ["banners"] : ["banners", "main"]) {
    update(document.getElementById(id), fresh.getElementById(id));
  }
  return onlyStatus || "settled" in fresh.body.dataset;
}

async function keepFresh() {
  let onlyStatus = settled;
  let took = 0;
  for (;;) {
    // A page that is slow to make is asked for less often.
    await new Promise((resolve) => setTimeout(resolve, Math.max(onlyStatus ? 3000 : 1000, 4 * took)));
    if (document.hidden) continue;
    const began = performance.now();
    try {
      onlyStatus = await refresh(onlyStatus);
      document.getElementById("gone").hidden = true;
    } catch {
      document.getElementById("gone").hidden = false;
    }
    took = Math.min(performance.now() - began, 5000);
  }
}

document.addEventListener("keydown", (event) => {
  const search = document.querySelector(".search");
  if (event.key === "/" && search && !event.target.matches("input, select")) {
    event.preventDefault();
    search.focus();
  }
});
keepFresh();
