"use strict";
// The page is complete without this script, which adds sorting, filtering and the choice of outcome.
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
document.documentElement.classList.add("scripted");

function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const byName = heading.dataset.sort === "text";
  const was = heading.getAttribute("aria-sort");
  const ascending = was ? was === "descending" : byName;
  const names = new Intl.Collator(undefined, { numeric: true });
  const keyed = [...body.rows].map((row) => {
    const key = row.cells[heading.cellIndex].dataset.key;
    return { row, key: byName ? key : parseFloat(key) };
  });
  // Rows without a figure stay at the bottom either way.
  keyed.sort(
    (a, b) =>
      Number.isNaN(a.key) - Number.isNaN(b.key) ||
      (ascending ? 1 : -1) * (byName ? names.compare(a.key, b.key) : a.key - b.key),
  );
  body.replaceChildren(...keyed.map(({ row }) => row));
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", ascending ? "ascending" : "descending");
}

function showOutcome(index) {
  for (const tab of all("[data-show]")) tab.setAttribute("aria-pressed", tab.dataset.show === index);
  for (const part of all("[data-outcome]")) part.classList.toggle("unchosen", part.dataset.outcome !== index);
}

function openTarget(hash) {
  const target = document.getElementById(hash.slice(1));
  if (target instanceof HTMLDetailsElement) target.open = true;
}

document.addEventListener("click", ({ target }) => {
  const heading = target.closest("[data-sort]");
  const tab = target.closest("[data-show]");
  const link = target.closest("a[href^='#']");
  if (heading) sortBy(heading);
  if (tab) showOutcome(tab.dataset.show);
  if (link) openTarget(link.hash);
});

document.getElementById("find")?.addEventListener("input", ({ target }) => {
  const wanted = target.value.trim().toLowerCase();
  for (const item of all("[data-name]")) item.hidden = !item.dataset.name.toLowerCase().includes(wanted);
});

// Paper gets the campaigns that the reader opened or, of a small portfolio with none open, all of them.
addEventListener("beforeprint", () => {
  const campaigns = all("details.campaign");
  if (campaigns.length > 20 || campaigns.some((item) => item.open)) return;
  for (const item of campaigns) item.open = true;
  addEventListener("afterprint", () => campaigns.forEach((item) => (item.open = false)), { once: true });
});

showOutcome("0");
openTarget(location.hash);
