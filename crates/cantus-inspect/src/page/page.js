// Shows the run that mod.rs embeds. Its text reaches the document only as text nodes.

/**
 * @typedef {object} Fact
 * @property {string} label
 * @property {"text" | "json" | "raw" | "image"} form
 * @property {string} text
 * @property {string} [note]
 *
 * @typedef {object} Item
 * @property {number} depth
 * @property {"start" | "step" | "call" | "memory" | "control" | "note" | "end"} kind
 * @property {string} title
 * @property {string} status
 * @property {string} id For a call, what a decision on it takes.
 * @property {boolean} pending
 * @property {string} agent For a step after a handoff, the agent that took it.
 * @property {number} start Microseconds of running before it.
 * @property {number} length Microseconds that it took.
 * @property {string} at
 * @property {string} time
 * @property {string} tokens
 * @property {string} usage
 * @property {string[]} marks
 * @property {Fact[]} facts
 *
 * @typedef {{columns: string[], lines: [cells: string[], slowest: number][]}} Table
 *
 * @typedef {object} Run
 * @property {{run: string, agent: string, outcome: string, running_us: number}} summary
 * @property {[string, string][]} figures
 * @property {boolean} failed
 * @property {number | null} began
 * @property {Item[]} items
 * @property {Table[]} totals
 *
 * @typedef {Item & Place & {folded: boolean, searchable?: string}} Row
 * @typedef {{index: number, parent?: Row, children: Row[], below: {failed: number, waiting: number}}} Place
 */

const ROW_HEIGHT = 30;
const PREVIEW_LENGTH = 200;
/** Longer JSON is shown as it is, since each token would be an element. */
const MAX_COLOURED = 200_000;
const MAX_HIGHLIGHTS = 500;

/** @type {Record<string, string>} */
const HEADINGS = {
  arguments: "Arguments as the model wrote them",
  proposed: "Arguments as they were put up for approval",
  received: "Arguments as the skill got them",
  rewritten: "Rewritten call",
  source: "Where a value came from",
  untrusted: "Untrusted result",
  system: "System prompt",
  history: "Earlier message",
  output: "Type of the answer",
  text: "Reply",
  details: "Details for whoever gives the result",
  given: "Result as it was given",
  kept: "Kept aside for the model to read",
};

/** @type {Run} */
const run = JSON.parse(byId("run").textContent);
const rows = link(run.items);
const tree = byId("tree");
const search = /** @type {HTMLInputElement} */ (byId("search"));
const show = /** @type {HTMLSelectElement} */ (byId("show"));

/** @type {Set<string>} */
const marks = new Set();
/** @type {RegExp | undefined} */
let query;
/** @type {Set<Row> | undefined} The rows that pass the filters, if any is set. */
let matches;
/** @type {Row[]} */
let visible = [];
/** @type {Row | undefined} */
let selected;
/** @type {Row | undefined} The row that the reader last chose, to which a fruitless search goes back. */
let chosen;
let showsTotals = false;

/** @param {string} id */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 */
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

/** @param {Item[]} items In reading order. */
function link(items) {
  /** @type {Row[]} */
  const path = [];
  return items.map((item, index) => {
    const parent = path[item.depth - 1];
    /** @type {Row} */
    const row = Object.assign(item, { index, parent, children: [], below: { failed: 0, waiting: 0 }, folded: false });
    parent?.children.push(row);
    for (let above = parent; above; above = above.parent) {
      above.below.failed += Number(row.marks.includes("failed"));
      above.below.waiting += Number(row.pending);
    }
    path[item.depth] = row;
    return row;
  });
}

// Text

/** Spells out the controls that would hide or reorder text. @param {string} text */
function printable(text) {
  const spell = (/** @type {string} */ control) => `\\u${control.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return text.replace(/(?![\n\t]|\r\n)[\p{Cc}\p{Bidi_Control}]/gu, spell);
}

/**
 * Marks the query's matches in what is drawn, even one that spans several tokens.
 * @template {HTMLElement} Drawn
 * @param {Drawn} drawn
 */
function highlighted(drawn) {
  if (!query) return drawn;
  const walker = document.createTreeWalker(drawn, NodeFilter.SHOW_TEXT);
  const nodes = [];
  while (walker.nextNode()) nodes.push(/** @type {Text} */ (walker.currentNode));
  const found = drawn.textContent.matchAll(new RegExp(query, "giu"));
  let [match, count, start] = [found.next().value, 1, 0];
  for (const node of nodes) {
    const [text, pieces] = [node.data, /** @type {(Node | string)[]} */ ([])];
    let done = 0;
    while (match && match.index < start + text.length) {
      const [from, to] = [Math.max(match.index - start, 0), match.index + match[0].length - start];
      pieces.push(text.slice(done, from), element("mark", "", text.slice(from, to)));
      done = to;
      if (to > text.length) break;
      match = count++ < MAX_HIGHLIGHTS ? found.next().value : undefined;
    }
    if (pieces.length > 0) node.replaceWith(...pieces, text.slice(done));
    start += text.length;
  }
  return drawn;
}

/**
 * Indents JSON token by token, since parsing it would round large numbers.
 * @param {string} json
 * @returns {Generator<[text: string, className: string]>}
 */
function* laidOut(json) {
  let depth = 0;
  const newline = () => `\n${"  ".repeat(depth)}`;
  for (const [token, string, colon] of json.matchAll(/("(?:[^"\\]|\\.)*")(:)?|\{\}|\[\]|[{}[\],]|[^{}[\],"]+/gs)) {
    if (string) {
      yield [printable(string), colon ? "key" : "string"];
      if (colon) yield [": ", ""];
    } else if (token === "{" || token === "[") {
      depth += 1;
      yield [token + newline(), ""];
    } else if (token === "}" || token === "]") {
      depth -= 1;
      yield [newline() + token, ""];
    } else {
      yield token === "," ? [token + newline(), ""] : [token, "literal"];
    }
  }
}

/** @param {Fact} fact */
const isLaidOut = (fact) => fact.form === "json" && fact.text.length <= MAX_COLOURED;

/** A fact's text as the details show it, and as it was written. @param {Fact} fact */
function searchable(fact) {
  if (fact.form === "image") return fact.note ?? "";
  const shown = isLaidOut(fact) ? Array.from(laidOut(fact.text), ([text]) => text).join("") : printable(fact.text);
  return [fact.note, shown, shown === fact.text ? "" : fact.text].join("\0");
}

/** @param {string} label @param {() => string} text */
function copyButton(label, text) {
  const button = Object.assign(element("button", "copy", label), { type: "button" });
  button.addEventListener("click", async (event) => {
    // In a summary, a click would also fold the details.
    event.preventDefault();
    // A page from a plain HTTP server has no clipboard.
    const copying = navigator.clipboard?.writeText(text()) ?? Promise.reject();
    await copying.then(
      () => button.replaceChildren("Copied"),
      () => prompt("Copy this", text()),
    );
    setTimeout(() => button.replaceChildren(label), 1500);
  });
  return button;
}

/** @param {string} text @param {number} start */
function excerpt(text, start = 0) {
  const line = text.slice(start, start + PREVIEW_LENGTH).replace(/\s+/g, " ");
  return start > 0 ? `…${line}` : line.trim();
}

/** One line about a row: where it matches the query, or else its gist. @param {Row} row */
function preview(row) {
  const facts = row.facts.filter((fact) => fact.form !== "image");
  const found = facts.find((fact) => query?.test(fact.text))?.text;
  if (found && query) return excerpt(found, Math.max(0, found.search(query) - 20));
  const first = excerpt(facts[0]?.text ?? "");
  if (row.kind === "step") return first || row.children.map((call) => call.title).join(", ");
  const result = facts.slice(1).find((fact) => fact.label === "result" || fact.label === "error");
  return result ? `${first}\u2002→\u2002${excerpt(result.text)}` : first;
}

/** @param {[string, string][]} figures */
function definitions(figures) {
  return figures
    .filter(([, value]) => value)
    .map(([label, value]) => element("div", "", element("dt", "", label), element("dd", "", printable(value))));
}

/** @param {Row} row */
function badges(row) {
  const failed = row.marks.includes("failed");
  const others = row.marks.filter((mark) => mark !== "failed").map((mark) => element("span", `badge ${mark}`, mark));
  if (row.agent) others.push(element("span", "badge control", printable(row.agent)));
  for (const [kind, count] of row.folded ? Object.entries(row.below) : []) {
    if (count > 0) others.unshift(element("span", `badge ${kind}`, `${count} ${kind}`));
  }
  const status = row.status ? [element("span", `badge ${failed ? "failed" : "open"}`, row.status)] : [];
  return [...status, ...others].map(highlighted);
}

// The timeline

/** @param {Row} row */
function passes(row) {
  const wanted = show.value;
  if (wanted && wanted !== row.kind && wanted !== `${row.kind} ${row.title}`) return false;
  if (marks.size > 0 && !row.marks.some((mark) => marks.has(mark))) return false;
  if (!query) return true;
  const { title, status, id, agent, time, usage, facts } = row;
  row.searchable ??= [title, status, id, agent, time, usage, ...row.marks, ...facts.map(searchable)].join("\0");
  return query.test(row.searchable);
}

/** A space stands for any white space, and a backslash or a quote also for its escape in JSON. @param {string} words */
function pattern(words) {
  const source = words.replace(/(\s+)|(\\+)|(")|[$^.*+?()[\]{}|/]/g, (sign, space, backslashes, quote) => {
    if (backslashes) return `\\\\{${sign.length},${2 * sign.length}}`;
    return space ? "\\s+" : quote ? '\\\\?"' : `\\${sign}`;
  });
  return new RegExp(source, "iu");
}

function filter() {
  const words = search.value.trim();
  query = words ? pattern(words) : undefined;
  matches = query || show.value || marks.size > 0 ? new Set(rows.filter(passes)) : undefined;
  matches?.forEach(reveal);
  const total = rows.length.toLocaleString("en");
  byId("count").textContent = matches ? `${matches.size.toLocaleString("en")} of ${total} rows` : `${total} rows`;
  layOut();
  const kept = [selected, chosen].find((row) => row && (matches?.has(row) ?? true));
  display(kept ?? matches?.values().next().value ?? chosen ?? rows[0]);
}

/** @param {Row} row */
function reveal(row) {
  for (let above = row.parent; above; above = above.parent) above.folded = false;
}

/** Works out which rows show: the matches and the rows above them, less those that are folded away. */
function layOut() {
  const kept = new Set(matches ?? rows);
  for (const row of kept) if (row.parent) kept.add(row.parent);
  let foldedAt = Number.POSITIVE_INFINITY;
  visible = rows.filter((row) => {
    if (row.depth > foldedAt) return false;
    foldedAt = row.folded ? row.depth : Number.POSITIVE_INFINITY;
    return kept.has(row);
  });
  byId("rows").style.height = `${visible.length * ROW_HEIGHT}px`;
  byId("empty").hidden = visible.length > 0;
  byId("fold").textContent = rows.some((row) => row.folded) ? "Unfold all" : "Fold all";
}

/** Draws only the rows in view, so that a long run opens as fast as a short one. */
function draw() {
  const first = Math.max(0, Math.floor(tree.scrollTop / ROW_HEIGHT) - 10);
  const inView = visible.slice(first, first + Math.ceil(tree.clientHeight / ROW_HEIGHT) + 20);
  byId("rows").style.paddingTop = `${first * ROW_HEIGHT}px`;
  byId("rows").replaceChildren(...inView.map(drawRow));
}

/** @param {Row} row */
function drawRow(row) {
  const share = (/** @type {number} */ time) => `${(100 * time) / Math.max(1, run.summary.running_us)}%`;
  const bar = element("span", "bar");
  Object.assign(bar.style, { left: share(row.start), width: share(row.length) });
  const title = highlighted(element("span", "title", printable(row.title)));
  const drawn = element(
    "div",
    `row ${row.kind}`,
    element("span", "name", element("span", "indent"), element("span", "twist"), title, ...badges(row)),
    highlighted(element("span", "preview", printable(preview(row)))),
    element("span", "number", row.tokens),
    element("span", "number", row.time),
    element("span", "track", bar),
  );
  drawn.classList.toggle("failed", row.marks.includes("failed"));
  drawn.classList.toggle("waiting", row.pending);
  drawn.classList.toggle("context", matches?.has(row) === false);
  drawn.style.setProperty("--depth", `${row.depth}`);
  Object.assign(drawn, {
    id: `row-${row.index}`,
    role: "treeitem",
    ariaLevel: `${row.depth + 1}`,
    ariaSelected: `${row === selected}`,
    ariaExpanded: row.children.length > 0 ? `${!row.folded}` : null,
  });
  drawn.addEventListener("click", ({ target }) => {
    if (target instanceof Element && target.matches(".twist")) fold([row], !row.folded);
    select(row);
  });
  return drawn;
}

/** @param {Row[]} targets @param {boolean} folded */
function fold(targets, folded) {
  for (const row of targets) row.folded = folded && row.children.length > 0;
  layOut();
  while (selected && !visible.includes(selected)) selected = selected.parent;
  select(selected);
}

/** @param {Row | undefined} row */
function select(row) {
  [chosen, showsTotals] = [row, false];
  display(row);
}

/** @param {Row | undefined} row */
function display(row) {
  selected = row;
  const top = Math.max(0, row ? visible.indexOf(row) : 0) * ROW_HEIGHT;
  tree.scrollTop = Math.min(top, Math.max(tree.scrollTop, top + ROW_HEIGHT - tree.clientHeight));
  draw();
  tree.setAttribute("aria-activedescendant", row ? `row-${row.index}` : "");
  byId("facts").replaceChildren(...(showsTotals ? describeTotals() : row ? describe(row) : []));
  byId("totals").ariaPressed = `${showsTotals}`;
  byId("detail").scrollTop = 0;
  const match = byId("facts").querySelector("details mark");
  if (match)
    byId("detail").scrollTop = match.getBoundingClientRect().top - byId("detail").getBoundingClientRect().top - 90;
  saveAddress();
}

/** Selects a row that may be folded away or filtered out. @param {Row | undefined} row */
function goTo(row) {
  if (!row) return;
  if (matches && !matches.has(row))
    applyAddress(new URLSearchParams({ theme: document.documentElement.style.colorScheme }));
  reveal(row);
  layOut();
  select(row);
}

/** @param {number} distance */
function move(distance) {
  const from = selected ? visible.indexOf(selected) : -1;
  select(visible[Math.max(0, Math.min(visible.length - 1, from + distance))]);
}

function selectNextFailure() {
  const failures = [...(matches ?? rows)].filter((row) => row.marks.includes("failed"));
  goTo(failures.find((row) => row.index > (selected?.index ?? -1)) ?? failures[0]);
}

/** The slowest call, or from a call, the next slowest. */
function selectNextSlowest() {
  const calls = rows.filter((row) => row.kind === "call").sort((one, other) => other.length - one.length);
  goTo((selected && calls[calls.indexOf(selected) + 1]) ?? calls[0]);
}

// The address holds the view, so that it can be shared, reloaded and gone back to.

function saveAddress() {
  const view = {
    ...(selected?.id ? { call: selected.id } : { row: selected?.index ? `${selected.index}` : "" }),
    q: search.value,
    show: show.value,
    marks: [...marks].join(" "),
    theme: document.documentElement.style.colorScheme,
  };
  const address = new URLSearchParams(Object.entries(view).filter(([, value]) => value));
  // A page that is embedded in another has no address, and Safari allows only so many changes a minute.
  try {
    history.replaceState(null, "", `#${address}`);
  } catch {}
}

function applyAddress(address = new URLSearchParams(location.hash.slice(1))) {
  search.value = address.get("q") ?? "";
  show.value = address.get("show") ?? "";
  if (show.selectedIndex < 0) show.value = "";
  marks.clear();
  for (const button of byId("marks").querySelectorAll("button")) {
    const isOn = address.get("marks")?.split(" ").includes(button.className) ?? false;
    button.ariaPressed = `${isOn}`;
    if (isOn) marks.add(button.className);
  }
  document.documentElement.style.colorScheme = ["light", "dark"].find((theme) => theme === address.get("theme")) ?? "";
  selected = chosen = rows.find((row) => row.id === address.get("call")) ?? rows[Number(address.get("row"))];
  if (selected) reveal(selected);
  filter();
}

// The details of one row

/** @param {Row} row */
function describe(row) {
  const figures = definitions([
    ["at", row.at],
    ["took", row.time],
    ["tokens", row.usage],
    ["id", row.id],
  ]);
  const copies = [copyButton("Copy link", () => location.href), copyButton("Copy id", () => row.id)];
  const offered = copies.filter((_, at) => (at === 0 ? location.protocol !== "about:" : row.id));
  const hasRun = row.kind !== "call" || row.time !== "";
  const calls = row.kind === "step" ? row.children : [];
  const asked = calls.flatMap((call) =>
    call.facts.slice(0, 1).map((fact) => ({ ...fact, label: "call", note: call.title })),
  );
  return [
    element("h2", "", element("span", "title", printable(row.title)), ...badges(row)),
    element("dl", "", ...figures.map(highlighted)),
    element("p", "copies", ...offered),
    ...[...row.facts, ...asked].map((fact) => describeFact(fact, hasRun)),
  ];
}

function describeTotals() {
  const tables = run.totals.map(({ columns, lines }) => {
    const drawn = lines.map(([cells, slowest]) =>
      cells.map((text, at) => {
        const link = Object.assign(element("button", "link", text), {
          type: "button",
          onclick: () => goTo(rows[slowest]),
        });
        return element("td", "", columns[at] === "Slowest" ? link : printable(text));
      }),
    );
    const head = columns.map((text) => element("th", "", text));
    return element("table", "", ...[head, ...drawn].map((cells) => element("tr", "", ...cells)));
  });
  return [element("h2", "", "Totals"), ...tables];
}

/** @param {Fact} fact @param {boolean} hasRun */
function describeFact(fact, hasRun) {
  const { label, form, text, note = "" } = fact;
  const named = HEADINGS[label] ?? label.charAt(0).toUpperCase() + label.slice(1);
  const heading = label === "received" && !hasRun ? "Arguments as the skill would get them" : named;
  const summary = element("summary", "", heading, highlighted(element("span", "caption", printable(note))));
  if (text && form !== "image") summary.append(copyButton("Copy", () => text));
  const pre = element("pre", form);
  for (const [token, className] of isLaidOut(fact) ? laidOut(text) : [[printable(text), ""]]) {
    pre.append(className ? element("span", className, token) : token);
  }
  const body = form === "image" ? Object.assign(element("img", ""), { src: text, alt: note }) : highlighted(pre);
  const details = element("details", label === "error" || label === "coerced" ? label : "", summary, text ? body : "");
  details.open = !["skill", "history", "output", "kept"].includes(label) || details.querySelector("mark") !== null;
  return details;
}

// The header and the controls

function drawHeader() {
  const { summary, failed, began } = run;
  const figures = new Map(run.figures);
  const asked = rows[0]?.facts.find((fact) => fact.label === "user" && fact.form === "text")?.text;
  const question = printable(asked?.slice(0, PREVIEW_LENGTH) || `run ${summary.run}`);
  byId("question").textContent = question;
  document.title = `${question} · cantus`;
  byId("outcome").textContent = printable(figures.get("outcome") ?? "");
  byId("outcome").classList.add(failed ? "failed" : summary.outcome === "answered" ? "answered" : "open");
  figures.delete("outcome");
  byId("figures").append(...definitions([["agent", summary.agent], ...figures]));
  for (const row of rows.filter((row) => row.pending)) {
    const name = Object.assign(element("button", "link", printable(row.title)), {
      type: "button",
      onclick: () => goTo(row),
    });
    const id = element("code", "", printable(row.id));
    byId("pending").append(
      element(
        "li",
        "",
        name,
        ` ${row.status}: `,
        id,
        copyButton("Copy id", () => row.id),
      ),
    );
  }
  byId("axis").textContent = rows.at(-1)?.at ?? "";
  const date = began === null ? "" : ` · ${new Date(began / 1000).toLocaleString()}`;
  byId("origin").textContent = printable(`run ${summary.run}${date}`);
}

function drawFilters() {
  show.append(new Option("Model steps", "step"), new Option("Memory", "memory"));
  show.append(new Option("Guards, plans, steering, handoffs", "control"), new Option("All calls", "call"));
  const skills = Object.assign(element("optgroup", ""), { label: "Calls to" });
  for (const name of [...new Set(rows.filter((row) => row.kind === "call").map((row) => row.title))].sort()) {
    skills.append(new Option(printable(name), `call ${name}`));
  }
  show.append(skills);
  for (const mark of ["failed", "coerced", "approval", "deferred", "guarded", "restarted"]) {
    const count = rows.filter((row) => row.marks.includes(mark)).length;
    if (count === 0) continue;
    const button = element("button", mark, `${mark} ${count.toLocaleString("en")}`);
    button.addEventListener("click", () => {
      if (!marks.delete(mark)) marks.add(mark);
      button.ariaPressed = `${marks.has(mark)}`;
      filter();
    });
    byId("marks").append(button);
  }
}

function switchTheme() {
  const { style } = document.documentElement;
  const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
  saveAddress();
}

/** @type {Record<string, () => void>} */
const PAGE_KEYS = {
  "/": () => search.select(),
  j: () => move(1),
  k: () => move(-1),
  e: selectNextFailure,
  s: selectNextSlowest,
  t: switchTheme,
  Escape: () => tree.focus(),
};

/** @type {Record<string, () => void>} */
const TREE_KEYS = {
  ArrowDown: () => move(1),
  ArrowUp: () => move(-1),
  PageDown: () => move(Math.floor(tree.clientHeight / ROW_HEIGHT)),
  PageUp: () => move(-Math.floor(tree.clientHeight / ROW_HEIGHT)),
  Home: () => select(visible[0]),
  End: () => select(visible.at(-1)),
  ArrowRight: () => (selected?.folded ? fold([selected], false) : selected?.children.length && move(1)),
  ArrowLeft: () =>
    selected?.children.length && !selected.folded ? fold([selected], true) : select(selected?.parent ?? selected),
  Enter: () => byId("detail").focus(),
};

/** @type {Record<string, () => void>} */
const SEARCH_KEYS = {
  Enter: () => tree.focus(),
  ArrowDown: () => tree.focus(),
  Escape: () => {
    search.value = "";
    filter();
    tree.focus();
  },
};

document.addEventListener("keydown", (event) => {
  // While an input method is composing, Enter and Escape are its own.
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || event.target === show) return;
  const keys = event.target === search ? SEARCH_KEYS : { ...PAGE_KEYS, ...(event.target === tree && TREE_KEYS) };
  const action = keys[event.key];
  if (!action) return;
  event.preventDefault();
  action();
});
search.addEventListener("input", filter);
show.addEventListener("change", filter);
tree.addEventListener("scroll", draw);
window.addEventListener("resize", draw);
window.addEventListener("hashchange", () => applyAddress());
window.addEventListener("pageshow", ({ persisted }) => persisted && applyAddress());
byId("totals").addEventListener("click", () => {
  showsTotals = !showsTotals;
  display(selected);
});
byId("enlarge").addEventListener("click", () => {
  byId("enlarge").ariaPressed = `${document.body.classList.toggle("enlarged")}`;
  draw();
});
byId("theme").addEventListener("click", switchTheme);
byId("fold").addEventListener("click", () => fold(rows, !rows.some((row) => row.folded)));

document.documentElement.style.setProperty("--row", `${ROW_HEIGHT}px`);
drawHeader();
drawFilters();
applyAddress();
tree.focus();
