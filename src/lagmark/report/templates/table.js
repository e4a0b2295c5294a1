"use strict";

// Only one page of rows is ever in the document, and every cell is set as text.
function enliven(root) {
  const { rows, words } = JSON.parse(root.querySelector("script").textContent);
  const pageSize = Number(root.dataset.rowsAPage);
  const [search, previous, next, status, body] = ["input", ".previous", ".next", "[role=status]", "tbody"].map(
    (selector) => root.querySelector(selector),
  );
  const headers = [...root.querySelectorAll("th")];
  const records = rows.map((cells) => ({ cells, text: words.map((column) => cells[column]).join("\n").toLowerCase() }));
  let sorted = records;
  let matching = records;
  let first = 0;

  function show(from) {
    first = from;
    const page = matching.slice(first, first + pageSize);
    body.replaceChildren();
    for (const { cells } of page) {
      const row = body.insertRow();
      cells.forEach((text, column) => {
        const cell = row.insertCell();
        cell.textContent = text;
        cell.style.textAlign = headers[column].style.textAlign;
      });
    }
    const [start, end, total] = [first + 1, first + page.length, matching.length].map((n) => n.toLocaleString("en"));
    status.textContent = page.length ? `Rows ${start} to ${end} of ${total}` : "No row matches";
    previous.disabled = first === 0;
    next.disabled = first + pageSize >= matching.length;
  }

  function filter() {
    const wanted = search.value.toLowerCase().split(/\s+/);
    matching = sorted.filter(({ text }) => wanted.every((word) => text.includes(word)));
    show(0);
  }

  function sortBy(column) {
    const sign = headers[column].getAttribute("aria-sort") === "ascending" ? -1 : 1;
    headers.forEach((header) => header.removeAttribute("aria-sort"));
    headers[column].setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const isWords = words.includes(column);
    const compare = isWords ? new Intl.Collator("en", { numeric: true }).compare : (a, b) => (a > b) - (a < b);
    const keyed = records.map((record) => [isWords ? record.cells[column] : asNumber(record.cells[column]), record]);
    // Rows with no number stay last in either direction.
    const present = keyed.filter(([key]) => !Number.isNaN(key)).sort(([a], [b]) => compare(a, b));
    const absent = keyed.filter(([key]) => Number.isNaN(key));
    sorted = [...(sign > 0 ? present : present.reverse()), ...absent].map(([, record]) => record);
    filter();
  }

  headers.forEach((header, column) => {
    const button = Object.assign(document.createElement("button"), { type: "button", textContent: header.textContent });
    header.replaceChildren(button);
    header.addEventListener("click", () => sortBy(column));
  });
  search.addEventListener("input", filter);
  previous.addEventListener("click", () => show(first - pageSize));
  next.addEventListener("click", () => show(first + pageSize));
  filter();
}

function asNumber(text) {
  return parseFloat(text.replace("<", "").replace("inf", "Infinity"));
}

document.querySelectorAll(".searchable").forEach(enliven);
