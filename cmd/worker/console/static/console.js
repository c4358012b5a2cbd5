// The pages work without this. It keeps them fresh, and adds a few comforts.
"use strict";

const root = document.documentElement;
if (localStorage.theme) root.dataset.theme = localStorage.theme;

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const theme = (root.dataset.theme ?? system) === "dark" ? "light" : "dark";
  root.dataset.theme = theme;
  if (theme === system) localStorage.removeItem("theme");
  else localStorage.theme = theme;
}

// The times, in milliseconds, of a refresh. A page is out of date once an answer is late.
const minRest = 2000, maxRest = 6000, lateAfter = 4000, giveUpAfter = 30000;

// pointedRows returns the table or list in a region that the pointer is on, if any.
function pointedRows(region) {
  return matchMedia("not (any-pointer: coarse)").matches ? region.querySelector(":is(tbody, .list):hover") : null;
}

// holdOf says why updating a region would disturb the reader, or returns "".
// A region marked data-always is never held.
function holdOf(region) {
  const selection = getSelection();
  if ("always" in region.dataset) return "";
  if (region.querySelector("input:checked")) return "rows are selected";
  if ([...region.querySelectorAll("[name=reason]")].some(input => input.value)) return "you write a reason";
  if (region.querySelector("details[open]")) return "a text is open";
  if (!selection.isCollapsed && region.contains(selection.anchorNode)) return "text is selected";
  if (region.querySelector(":focus-visible, :active")) return "it has the focus";
  if (pointedRows(region)) return "the pointer is on it";
  return "";
}

// faults has, for each source that is out of date, the cause.
const faults = new Map();

function setFault(source, cause) {
  if (cause) faults.set(source, cause);
  else faults.delete(source);
  const notice = document.getElementById("stale");
  notice.querySelector("span").textContent = [...faults.values()][0] ?? "";
  notice.hidden = faults.size === 0;
  root.classList.toggle("stale", faults.has(""));
}

// keepFresh fetches the page of some regions again and again. It rests longer after
// a slow answer, so that an open tab weighs less on a struggling database.
async function keepFresh(regions, source) {
  for (let rest = source ? 0 : minRest; ;) {
    await new Promise(resume => setTimeout(resume, rest));
    if (document.hidden) {
      setFault(source, "It was not refreshed while it was hidden.");
      await new Promise(resume => document.addEventListener("visibilitychange", resume, { once: true }));
    }
    const began = performance.now();
    const late = setTimeout(setFault, lateAfter, source, "The worker has not answered yet.");
    try {
      await refresh(regions, source);
      setFault(source, "");
    } catch (error) {
      const unanswered = error instanceof TypeError || error instanceof DOMException;
      setFault(source, unanswered ? "The worker does not answer." : error.message);
    }
    clearTimeout(late);
    rest = Math.min(Math.max(minRest, 5 * (performance.now() - began)), maxRest);
  }
}

async function refresh(regions, source) {
  const response = await fetch(source || location.href, {
    headers: { Accept: "text/html", "Amends-Refresh": "1" }, signal: AbortSignal.timeout(giveUpAfter),
  });
  if (response.status === 401) return location.reload();
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  keepPointedRowsStill(() => updateRegions(regions, page, response.status));
  countPicked();
}

function updateRegions(regions, page, status) {
  for (const region of regions) {
    const fresh = page.getElementById(region.id);
    if (!fresh) throw new Error(page.querySelector("main p")?.textContent ?? `The answer had the status ${status}.`);
    const hold = holdOf(region);
    if (hold) {
      region.dataset.held = `Held, not updating, while ${hold}`;
    } else {
      delete region.dataset.held;
      updateChildren(region, fresh);
    }
  }
}

// keepPointedRowsStill runs an update, and scrolls by as much as that moved the held rows
// under the pointer. Where the page is too short to scroll so far, it adds space above or
// below. The space goes with the first update after the pointer has left.
function keepPointedRowsStill(update) {
  const { style } = document.getElementById("main");
  const rows = [...document.querySelectorAll("[data-live]:not([data-always])")].map(pointedRows).find(Boolean);
  if (!rows) {
    style.marginTop = style.minHeight = "";
    return update();
  }
  const top = rows.getBoundingClientRect().top;
  update();
  if (rows.getBoundingClientRect().top === top) return;
  style.marginTop = "";
  const scroll = rows.getBoundingClientRect().top - top + scrollY;
  style.marginTop = `${Math.max(-scroll, 0)}px`;
  style.minHeight = `${scroll + innerHeight}px`;
  scrollTo(scrollX, scroll);
}

// updateChildren changes only the nodes that differ, which keeps the focus, a selection
// and the place in whatever scrolls.
function updateChildren(parent, fresh) {
  const nodes = [...parent.childNodes], wanted = [...fresh.childNodes];
  wanted.forEach((want, i) => {
    const node = nodes[i];
    if (!node) parent.append(want);
    else if (node.isEqualNode(want)) return;
    else if (node.nodeType !== Node.ELEMENT_NODE || node.nodeName !== want.nodeName) node.replaceWith(want);
    else {
      for (const name of node.getAttributeNames()) if (!want.hasAttribute(name)) node.removeAttribute(name);
      for (const { name, value } of want.attributes) node.setAttribute(name, value);
      updateChildren(node, want);
    }
  });
  for (const node of nodes.slice(wanted.length)) node.remove();
}

function countPicked() {
  const all = document.getElementById("pick-all");
  if (!all) return;
  const boxes = [...all.form.querySelectorAll("[name=message]")];
  const picked = boxes.filter(box => box.checked).length;
  all.checked = picked === boxes.length;
  all.indeterminate = picked > 0 && !all.checked;
  document.getElementById("picked").textContent = picked ? `${picked} selected` : "Select all on this page";
  for (const button of all.form.querySelectorAll("[data-needs-pick]")) {
    button.disabled = !boxes.some(box => box.checked && button.value in box.dataset);
  }
}

addEventListener("change", ({ target }) => {
  if (target.id === "pick-all") {
    for (const box of target.form.querySelectorAll("[name=message]")) box.checked = target.checked;
  }
  countPicked();
});

addEventListener("keydown", event => {
  const search = document.querySelector("[type=search]");
  if (event.key === "/" && search && !event.target.matches("input:not([type=checkbox]), select")) {
    event.preventDefault();
    search.select();
    search.focus();
  }
});

addEventListener("DOMContentLoaded", () => {
  document.getElementById("theme").addEventListener("click", switchTheme);
  Map.groupBy(document.querySelectorAll("[data-live]"), region => region.dataset.live).forEach(keepFresh);
  countPicked();
});
