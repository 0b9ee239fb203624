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
 * @property {string} id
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
 * @typedef {object} Run
 * @property {{run: string, agent: string, outcome: string, running_us: number}} summary
 * @property {[string, string][]} figures
 * @property {boolean} failed
 * @property {number | null} began
 * @property {Item[]} items
 *
 * @typedef {Item & {index: number, parent?: Row, children: Row[], folded: boolean}} Row
 */

const ROW_HEIGHT = 30;
const PREVIEW_LENGTH = 200;
/** Longer JSON is shown as it is, since each token would be an element. */
const MAX_COLOURED = 200_000;
const MAX_HIGHLIGHTS = 500;

/** @type {Record<string, string>} */
const HEADINGS = {
  arguments: "Arguments as the model wrote them",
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
    const row = Object.assign(item, { index, parent, children: [], folded: false });
    parent?.children.push(row);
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

/** @param {string} text */
function highlighted(text) {
  // The query is one group, so the pieces that match it are the odd ones.
  const pieces = query ? text.split(query) : [text];
  const rest = pieces.splice(2 * MAX_HIGHLIGHTS).join("");
  const nodes = pieces.map((piece, at) => (at % 2 ? element("mark", "", printable(piece)) : printable(piece)));
  return [...nodes, printable(rest)];
}

/** Indents JSON token by token, since parsing it would round large numbers. @param {string} json */
function laidOut(json) {
  const out = document.createDocumentFragment();
  let depth = 0;
  const newline = () => `\n${"  ".repeat(depth)}`;
  for (const [token, string, colon] of json.matchAll(/("(?:[^"\\]|\\.)*")(:)?|\{\}|\[\]|[{}[\],]|[^{}[\],"]+/gs)) {
    if (string) {
      out.append(element("span", colon ? "key" : "string", ...highlighted(string)), colon ? ": " : "");
    } else if (token === "{" || token === "[") {
      depth += 1;
      out.append(token + newline());
    } else if (token === "}" || token === "]") {
      depth -= 1;
      out.append(newline() + token);
    } else {
      out.append(token === "," ? token + newline() : element("span", "literal", ...highlighted(token)));
    }
  }
  return out;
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
  return row.status ? [element("span", `badge ${failed ? "failed" : "open"}`, row.status), ...others] : others;
}

// The timeline

/** @param {Row} row */
function passes(row) {
  const wanted = show.value;
  if (wanted && wanted !== row.kind && wanted !== `${row.kind} ${row.title}`) return false;
  if (marks.size > 0 && !row.marks.some((mark) => marks.has(mark))) return false;
  const has = (/** @type {string} */ text) => query?.test(text) ?? true;
  const holds = (/** @type {Fact} */ fact) => has(fact.note ?? "") || (fact.form !== "image" && has(fact.text));
  return has(row.title) || has(row.status) || has(row.id) || has(row.agent) || row.facts.some(holds);
}

function filter() {
  const words = search.value.trim();
  query = words ? new RegExp(`(${words.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&")})`, "iu") : undefined;
  matches = query || show.value || marks.size > 0 ? new Set(rows.filter(passes)) : undefined;
  matches?.forEach(reveal);
  const total = rows.length.toLocaleString("en");
  byId("count").textContent = matches ? `${matches.size.toLocaleString("en")} of ${total} rows` : `${total} rows`;
  layOut();
  select(matches && !(selected && matches.has(selected)) ? matches.values().next().value : (selected ?? rows[0]));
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
  const title = element("span", "title", ...highlighted(row.title));
  const drawn = element(
    "div",
    `row ${row.kind}`,
    element("span", "name", element("span", "indent"), element("span", "twist"), title, ...badges(row)),
    element("span", "preview", ...highlighted(preview(row))),
    element("span", "number", row.tokens),
    element("span", "number", row.time),
    element("span", "track", bar),
  );
  drawn.classList.toggle("failed", row.marks.includes("failed"));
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
  selected = row;
  const top = (row ? visible.indexOf(row) : 0) * ROW_HEIGHT;
  tree.scrollTop = Math.min(top, Math.max(tree.scrollTop, top + ROW_HEIGHT - tree.clientHeight));
  draw();
  tree.setAttribute("aria-activedescendant", row ? `row-${row.index}` : "");
  byId("detail").replaceChildren(...(row ? describe(row) : []));
  byId("detail").scrollTop = 0;
}

/** @param {number} distance */
function move(distance) {
  const from = selected ? visible.indexOf(selected) : -1;
  select(visible[Math.max(0, Math.min(visible.length - 1, from + distance))]);
}

function selectNextFailure() {
  const failures = [...(matches ?? rows)].filter((row) => row.marks.includes("failed"));
  const next = failures.find((row) => row.index > (selected?.index ?? -1)) ?? failures[0];
  if (!next) return;
  reveal(next);
  layOut();
  select(next);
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
  const calls = row.kind === "step" ? row.children : [];
  const asked = calls.flatMap((call) =>
    call.facts.slice(0, 1).map((fact) => ({ ...fact, label: "call", note: call.title })),
  );
  return [
    element("h2", "", element("span", "title", printable(row.title)), ...badges(row)),
    element("dl", "", ...figures),
    ...[...row.facts, ...asked].map(describeFact),
  ];
}

/** @param {Fact} fact */
function describeFact({ label, form, text, note = "" }) {
  const heading = HEADINGS[label] ?? label.charAt(0).toUpperCase() + label.slice(1);
  const summary = element("summary", "", heading, element("span", "caption", ...highlighted(note)));
  const body =
    form === "image"
      ? Object.assign(element("img", ""), { src: text, alt: note })
      : element("pre", form, ...(form === "json" && text.length <= MAX_COLOURED ? [laidOut(text)] : highlighted(text)));
  const details = element("details", label === "error" || label === "coerced" ? label : "", summary, text ? body : "");
  details.open = !["skill", "history", "output", "kept"].includes(label) || (query?.test(text) ?? false);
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
    button.ariaPressed = "false";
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
}

/** @type {Record<string, () => void>} */
const PAGE_KEYS = {
  "/": () => search.select(),
  j: () => move(1),
  k: () => move(-1),
  e: selectNextFailure,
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
byId("theme").addEventListener("click", switchTheme);
byId("fold").addEventListener("click", () => fold(rows, !rows.some((row) => row.folded)));

document.documentElement.style.setProperty("--row", `${ROW_HEIGHT}px`);
drawHeader();
drawFilters();
filter();
tree.focus();
