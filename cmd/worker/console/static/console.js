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

// inUse reports whether replacing a region would take something from under the reader.
function inUse(region) {
  const selection = getSelection();
  return region.querySelector("input:checked, :focus-visible, :active") !== null ||
    (!selection.isCollapsed && region.contains(selection.anchorNode));
}

// keepFresh fetches the page of some regions again and again. It rests five times
// as long as the answer took, so that an open tab cannot weigh on a struggling database.
async function keepFresh(regions, source) {
  const notice = document.getElementById("stale");
  const shown = new Map();
  for (let rest = source ? 0 : 2000; ;) {
    await new Promise(resume => setTimeout(resume, rest));
    rest = 2000;
    if (document.hidden || regions.every(inUse)) continue;
    const began = performance.now();
    try {
      const response = await fetch(source || location.href, { headers: { Accept: "text/html", "Amends-Refresh": "1" } });
      if (response.status === 401) return location.reload();
      const page = new DOMParser().parseFromString(await response.text(), "text/html");
      for (const region of regions) {
        const fresh = page.getElementById(region.id);
        if (!fresh) throw new Error(page.querySelector("main p")?.textContent ?? response.statusText);
        if (fresh.innerHTML === shown.get(region) || inUse(region)) continue;
        shown.set(region, fresh.innerHTML);
        replace(region, fresh);
      }
      if (notice.dataset.source === source) notice.hidden = true;
    } catch (error) {
      notice.querySelector("span").textContent = error instanceof TypeError ? "The worker does not answer." : error.message;
      notice.dataset.source = source;
      notice.hidden = false;
    }
    rest = Math.max(rest, 5 * (performance.now() - began));
  }
}

// replace keeps the reader's place in whatever scrolls.
function replace(region, fresh) {
  const scrollers = () => [...region.querySelectorAll("pre, .canvas")];
  const places = scrollers().map(e => [e.scrollLeft, e.scrollTop]);
  region.replaceChildren(...fresh.childNodes);
  scrollers().forEach((e, i) => e.scrollTo(...(places[i] ?? [0, 0])));
  countPicked();
}

function countPicked() {
  const all = document.getElementById("pick-all");
  if (!all) return;
  const boxes = [...all.form.querySelectorAll("[name=message]")];
  const picked = boxes.filter(box => box.checked).length;
  all.checked = picked === boxes.length;
  all.indeterminate = picked > 0 && !all.checked;
  document.getElementById("picked").textContent = picked ? `${picked} selected` : "Select all on this page";
  for (const button of all.form.querySelectorAll("[data-needs-pick]")) button.disabled = picked === 0;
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
