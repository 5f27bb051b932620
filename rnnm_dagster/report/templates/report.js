"use strict";
// The page is complete without this script, which adds sorting, filtering and the choice of outcome.
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const search = document.getElementById("find");
document.documentElement.classList.add("scripted");

function sortBy(heading, ascending) {
  const body = heading.closest("table").tBodies[0];
  const byName = heading.dataset.sort === "text";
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

function sortEveryOutcome(heading) {
  const was = heading.getAttribute("aria-sort");
  const ascending = was ? was === "descending" : heading.dataset.sort === "text";
  for (const same of all(`[data-column="${heading.dataset.column}"]`)) sortBy(same, ascending);
}

function showOutcome(index) {
  for (const tab of all("[data-show]")) tab.setAttribute("aria-pressed", tab.dataset.show === index);
  for (const part of all("[data-outcome]")) part.classList.toggle("unchosen", part.dataset.outcome !== index);
  describeFilter();
}

// Unicode does not count a stroke through a letter as an accent.
const STROKED = { Ø: "O", Ł: "L", Đ: "D" };
const fold = (text) =>
  text
    .replace(/['‘’‛ʼʻ`´′＇]/g, "")
    .normalize("NFKD")
    .toUpperCase()
    .replace(/\p{M}/gu, "")
    .replace(/[ØŁĐ]/g, (letter) => STROKED[letter])
    .replace(/[\s_\p{Pd}]+/gu, " ");

function filterBy(text) {
  search.value = text;
  const wanted = fold(text.trim());
  for (const item of all("[data-name]")) item.hidden = !fold(item.dataset.name).includes(wanted);
  describeFilter();
}

function describeFilter() {
  const wanted = search?.value.trim();
  const campaigns = all("details.campaign");
  const found = campaigns.filter((item) => !item.hidden).length;
  const elsewhere = found && !document.querySelector(".ranking:not(.unchosen) [data-name]:not([hidden])");
  const text = found
    ? `Filtered by “${wanted}”: ${found} of ${campaigns.length} campaigns${elsewhere ? ", under another outcome" : ""}.`
    : `No campaign matches “${wanted}”.`;
  for (const notice of all(".filtered")) {
    notice.hidden = !wanted;
    notice.firstChild.textContent = wanted ? `${text} The totals are not filtered.` : "";
  }
}

// Undoes whatever hides a link's target, so that the browser can go to it.
function reveal(hash) {
  const target = document.getElementById(hash.slice(1));
  if (!target) return;
  const part = target.closest("[data-outcome]");
  if (part) showOutcome(part.dataset.outcome);
  if (target.hidden) filterBy("");
  if (target instanceof HTMLDetailsElement) target.open = true;
}

document.addEventListener("click", ({ target }) => {
  const heading = target.closest("[data-sort]");
  const tab = target.closest("[data-show]");
  const link = target.closest("a[href^='#']");
  if (heading) sortEveryOutcome(heading);
  if (tab) showOutcome(tab.dataset.show);
  if (link) reveal(link.hash);
  if (target.closest("[data-clear]")) filterBy("");
});

search?.addEventListener("input", () => filterBy(search.value));
addEventListener("hashchange", () => reveal(location.hash));

// The browser takes a row for visible when the sticky heading covers it.
document.addEventListener("focusin", ({ target }) => {
  const row = target.closest(".ranking tbody tr");
  if (!row || !target.matches(":focus-visible")) return;
  const covered = row.closest("table").rows[0].offsetHeight - row.getBoundingClientRect().top;
  if (covered > 0) scrollBy(0, -Math.ceil(covered));
});

// Paper gets the campaigns that the reader opened or, of a small portfolio with none open, all of them.
addEventListener("beforeprint", () => {
  const campaigns = all("details.campaign:not([hidden])");
  if (campaigns.length > 20 || campaigns.some((item) => item.open)) return;
  for (const item of campaigns) item.open = true;
  addEventListener("afterprint", () => campaigns.forEach((item) => (item.open = false)), { once: true });
});

showOutcome("0");
reveal(location.hash);
