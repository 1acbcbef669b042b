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

// A link unfolds what it leads to, and whatever holds that.
function reveal(target) {
  for (let fold = target; (fold = fold?.closest("details")); fold = fold.parentElement) {
    fold.open = true;
  }
  if (target?.matches(".entry")) target.querySelector("details")?.setAttribute("open", "");
}
const linkedBy = (hash) => document.getElementById(hash.slice(1));
addEventListener("click", ({ target }) => {
  const link = target.closest('a[href^="#"]');
  if (link) reveal(linkedBy(link.hash));
});
addEventListener("hashchange", () => reveal(linkedBy(location.hash)));
reveal(linkedBy(location.hash));

const ANSWERS = new Map([["true", "yes"], ["false", "no"]]);
const ORDERS = {
  "<": (a, b) => a < b,
  "<=": (a, b) => a <= b,
  ">": (a, b) => a > b,
  ">=": (a, b) => a >= b,
};
const SPELLINGS = { "“": '"', "”": '"', "„": '"', "‘": "'", "’": "'", "−": "-", "≠": "!=", "≤": "<=", "≥": ">=" };
const OPERATOR = /^ ?(!=|<>|[<>=]=?|:) ?/;
const QUOTED = /^(?:"([^"]*)"?|'([^']*)'(?!\w))/;
const ROWS_AT_A_TIME = 100;

const tidy = (text) =>
  text.toLowerCase().replace(/[“”„‘’−≠≤≥]/g, (sign) => SPELLINGS[sign]).replace(/\s+/g, " ").trim();
const isNumber = (text) => /^-?((0|[1-9]\d*)(\.\d+)?|\.\d+)(e[-+]?\d+)?$/.test(text);

// Two spellings of one value, such as 10 and 10.0 or true and yes, give the same key.
function key(value) {
  return isNumber(value) && value.length < 16 ? String(Number(value)) : (ANSWERS.get(value) ?? value);
}

// Turn what was typed into tests of a row. What is not understood throws, so is never miscounted.
function parse(typed, columns, rows) {
  let rest = tidy(typed);
  function take(pattern) {
    const found = rest.match(pattern);
    if (found) rest = rest.slice(found[0].length);
    return found;
  }
  const quoted = () => take(QUOTED)?.slice(1).find((text) => text !== undefined);

  // A value may have spaces or commas, so take the longest one that the column holds.
  function heldValue(held) {
    const ends = [...rest.matchAll(/[ ,;&]|$/g)].map((found) => found.index).reverse();
    const end = ends.find((at) => at && held.has(key(rest.slice(0, at))));
    const value = end && key(rest.slice(0, end));
    rest = rest.slice(end);
    return value || undefined;
  }

  function comparison(name, operator) {
    const column = columns.indexOf(name);
    if (operator in ORDERS) {
      const [bound] = take(/^[^ ;&]*?(?=[ ;&]|,(?!\d)|$)/);
      const cells = rows.map((row) => row.keys[column]);
      if (!cells.some(isNumber)) throw new SyntaxError(`The column “${name}” holds no numbers.`);
      if (!isNumber(bound)) throw new SyntaxError(`Give a number after “${name} ${operator}”.`);
      return ({ keys }) => isNumber(keys[column]) && ORDERS[operator](+keys[column], +bound);
    }
    const held = new Set(rows.map((row) => row.keys[column]));
    const values = new Set();
    do {
      const [word] = rest.match(/^[^ ,;&]*/);
      const text = quoted();
      const value = text === undefined ? heldValue(held) : key(text);
      if (!held.has(value)) throw new SyntaxError(`No row's ${name} is “${text ?? word}”.`);
      values.add(value);
    } while (takeAlternative());
    return ({ keys }) => values.has(keys[column]) !== ["!=", "<>"].includes(operator);
  }

  const columnIn = (text) =>
    columns.find((name) => text.startsWith(name) && OPERATOR.test(text.slice(name.length)));
  // After a value, a comma or "or" brings another, unless a new comparison follows it.
  function takeAlternative() {
    const [joint] = rest.match(/^( ?, ?| or )/) ?? [""];
    const next = rest.slice(joint.length);
    const ends = !next || columnIn(next) || /^(and |[^ ,]+ ?[!<>=])/.test(next);
    if (joint && !ends) rest = next;
    return joint && !ends;
  }

  const tests = [];
  while (take(/^([ ,;&]|and(?= |$))*/) && rest) {
    const name = columnIn(rest);
    if (name) {
      rest = rest.slice(name.length);
      tests.push(comparison(name, take(OPERATOR)[1]));
      continue;
    }
    const phrase = quoted();
    const word = phrase ?? take(/^\S+/)[0].replace(/[,;]+$/, "");
    if (phrase === undefined && (/[<>=]/.test(word) || /^ ?[!<>=]/.test(rest))) {
      const unknown = word.replace(/!?[<>=].*/, "");
      throw new SyntaxError(`No column is named “${unknown}”. There are: ${columns.join(", ")}.`);
    }
    if (phrase === undefined && ["or", "not", "|", "||"].includes(word)) {
      throw new SyntaxError(`Every part must hold. To find the word “${word}”, put it in quotes.`);
    }
    tests.push((row) => row.text.includes(word));
  }
  return tests;
}

const listings = [...document.querySelectorAll("details.listing")].map((fold) => {
  const [input, output, more] = ["input", "output", ".more"].map((s) => fold.querySelector(s));
  // A study's own blocks.html may set the rows as a table.
  const entries = [...fold.querySelectorAll(".entries li, tbody tr")];
  const list = fold.querySelector(".entries");
  const headings = [...fold.querySelectorAll("thead th")].map((th) => th.textContent);
  const columns = (list ? JSON.parse(list.dataset.columns) : headings).map(tidy);
  let rows;
  let passing = entries;

  // Laying out thousands of rows takes seconds, so they are shown a hundred at a time.
  function show(amount) {
    const shown = new Set(more ? passing.slice(0, amount) : passing);
    for (const entry of entries) entry.toggleAttribute("hidden", !shown.has(entry));
    if (more) more.hidden = shown.size === passing.length;
    if (more) more.onclick = () => show(amount + ROWS_AT_A_TIME);
  }
  function apply() {
    rows ??= entries.map((entry) => {
      const cells = [...entry.querySelectorAll("b, div, td")].map((c) => tidy(c.textContent));
      return { keys: cells.map(key), text: cells.join("\n") };
    });
    try {
      const tests = parse(input.value, columns, rows);
      passing = entries.filter((_, at) => tests.every((test) => test(rows[at])));
      const [some, all] = [passing, entries].map((each) => each.length.toLocaleString("en"));
      output.textContent = tests.length ? `${some} of ${all} rows` : "";
    } catch (fault) {
      if (!(fault instanceof SyntaxError)) throw fault;
      [passing, output.textContent] = [[], fault.message];
    }
    show(ROWS_AT_A_TIME);
  }
  show(ROWS_AT_A_TIME);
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
  if (input.value && fold.open) reveal(fold);
  fold.addEventListener("toggle", remember);
  input.addEventListener("input", remember);
});
if (listings.length) addEventListener("hashchange", remember);
