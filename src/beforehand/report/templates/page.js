// The report is whole without this script, which only links, unfolds and filters.

// A report that has been taken out of its workspace has no index beside it.
const index = document.getElementById("index");
if (index) {
  const place = `/reports/${index.dataset.study}/report.html`;
  index.hidden = !location.pathname.endsWith(encodeURI(place));
}

const folds = [...document.querySelectorAll("details.fold")];

const unfold = document.getElementById("unfold");
if (unfold) unfold.hidden = false;
unfold?.addEventListener("click", () => {
  const open = unfold.getAttribute("aria-pressed") === "false";
  unfold.setAttribute("aria-pressed", open);
  for (const fold of folds) fold.open = open;
});

let closed = [];
addEventListener("beforeprint", () => {
  closed = folds.filter((fold) => !fold.open);
  for (const fold of closed) fold.open = true;
});
addEventListener("afterprint", () => {
  for (const fold of closed) fold.open = false;
});

addEventListener("hashchange", () => {
  const target = document.querySelector("details:target");
  if (target) target.open = true;
});

const ANSWERS = new Map([["true", "yes"], ["false", "no"]]);
const tidy = (text) => text.toLowerCase().replace(/\s+/g, " ").trim();

// Two spellings of one value, such as 10 and 10.0 or true and yes, give the same key.
function key(value) {
  const isNumber = /^-?(0|[1-9]\d*)?(\.\d+)?$/.test(value) && /\d/.test(value);
  return isNumber && value.length < 16 ? String(Number(value)) : (ANSWERS.get(value) ?? value);
}

// Turn what was typed into tests of a row: each `column=value` exactly, and each word anywhere.
function parse(typed, columns, rows) {
  const names = columns.map((name) => name.replace(/[^\w\s]/g, "\\$&")).join("|");
  const parts = tidy(typed).split(new RegExp(`(?:^| )(${names}) ?==? ?`));
  const tests = [];
  let words = parts[0];
  for (let at = 1; at < parts.length; at += 2) {
    const column = columns.indexOf(parts[at]);
    const held = new Set(rows.map((row) => row.keys[column]));
    const quoted = parts[at + 1].match(/^"([^"]*)"?(.*)/);
    const rest = parts[at + 1].split(" ");
    // A value may have spaces, so take the longest run of words that the column holds.
    let length = rest.length;
    while (length > 1 && !held.has(key(rest.slice(0, length).join(" ")))) length -= 1;
    const value = key(quoted ? quoted[1] : rest.slice(0, length).join(" "));
    words += ` ${quoted ? quoted[2] : rest.slice(length).join(" ")}`;
    tests.push((row) => row.keys[column] === value);
  }
  for (const [, phrase, word] of words.matchAll(/"([^"]*)"?|(\S+)/g)) {
    tests.push((row) => row.text.includes(phrase ?? word));
  }
  return tests;
}

const listings = [...document.querySelectorAll("details.listing")].map((fold) => {
  const input = fold.querySelector("input");
  // A study's own blocks.html may set the rows as a table.
  const entries = [...fold.querySelectorAll(".entries li, tbody tr")];
  const list = fold.querySelector(".entries");
  const headings = [...fold.querySelectorAll("thead th")].map((th) => th.textContent);
  const columns = (list ? JSON.parse(list.dataset.columns) : headings).map(tidy);
  let rows;
  function apply() {
    rows ??= entries.map((entry) => {
      const cells = [...entry.querySelectorAll("b, div, td")].map((c) => tidy(c.textContent));
      return { keys: cells.map(key), text: cells.join("\n") };
    });
    const tests = parse(input.value, columns, rows);
    entries.forEach((entry, at) => (entry.hidden = !tests.every((test) => test(rows[at]))));
    const [shown, all] = [entries.filter((entry) => !entry.hidden), entries].map((each) =>
      each.length.toLocaleString("en"),
    );
    fold.querySelector("output").textContent = tests.length ? `${shown} of ${all} rows` : "";
  }
  fold.querySelector(".filter").hidden = false;
  input.addEventListener("input", apply);
  return { fold, input, apply };
});

// Each entry of the browser's history keeps the filters, so that Back finds them as they were.
function remember() {
  const kept = listings.map(({ fold, input }) => [fold.open, input.value]);
  history.replaceState({ listings: kept }, "");
}
listings.forEach(({ fold, input, apply }, at) => {
  [fold.open, input.value] = history.state?.listings?.[at] ?? [fold.open, ""];
  if (input.value) apply();
  fold.addEventListener("toggle", remember);
  input.addEventListener("input", remember);
});
if (listings.length) addEventListener("hashchange", remember);
