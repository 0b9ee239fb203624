// Markdown as DOM nodes. Nothing is parsed as HTML, and no image is loaded: its address could carry
// the chat to another server.

const MAX_DEPTH = 8;
const FENCE = /^\s*(`{3,}|~{3,})/;
const HEADING = /^(#{1,6})\s+(.*)/;
const ITEM = /^(\s*)([-*+]|\d{1,9}[.)])\s+/;
const RULE = /^\s*(-{3,}|\*{3,}|_{3,})\s*$/;
const TABLE_RULE = /^(?=.*\|)(?=.*-)[\s|:-]+$/;
const SPAN = new RegExp(
  [
    /\\(?<escaped>[!-/:-@[-`{-~])/,
    /`(?<code>[^`\n]+)`/,
    /\*\*(?<strong>[^\n]{1,500}?)\*\*(?!\*)/,
    /\b_(?<low>[^_\s](?:[^_\n]{0,500}[^_\s])?)_\b/,
    /~~(?<del>[^\n]{1,500}?)~~/,
    /\*(?<em>[^*\s](?:[^*\n]{0,500}[^*\s])?)\*/,
    /!?\[(?<label>[^[\]\n]{0,500})\]\((?<url>(?:https?:\/\/|mailto:)(?:[^\s()]|\([^\s()]{0,200}\)){1,2000})\)/,
    /[[【]\^?(?<marks>\d{1,6}(?:[,，、] ?\d{1,6})*)[\]】]/,
  ]
    .map((pattern) => pattern.source)
    .join("|"),
  "g",
);

/** @typedef {(number: string) => Node | undefined} Cite */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {(Node | string)[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** @type {(url: string, text: string) => HTMLElement} */
export const link = (url, text) =>
  /^(https?:\/\/|mailto:)/.test(url)
    ? element("a", { href: url, title: url, target: "_blank", rel: "noopener noreferrer" }, text || url)
    : element("span", {}, text || url);

/** @type {(text: string, cite: Cite) => (Node | string)[]} */
function spans(text, cite) {
  const nodes = [];
  let end = 0;
  for (const match of text.matchAll(SPAN)) {
    const { escaped, code, strong, del, low, em = low, label, url, marks } = match.groups ?? {};
    nodes.push(text.slice(end, match.index));
    end = match.index + match[0].length;
    if (escaped) nodes.push(escaped);
    else if (code) nodes.push(element("code", {}, code));
    else if (strong) nodes.push(element("strong", {}, ...spans(strong, cite)));
    else if (del) nodes.push(element("del", {}, ...spans(del, cite)));
    else if (em) nodes.push(element("em", {}, ...spans(em, cite)));
    else if (url) nodes.push(link(url, label ?? ""));
    else {
      const sources = (marks ?? "").split(/\D+/).map(cite);
      nodes.push(...(sources.every((source) => source !== undefined) ? sources : [match[0]]));
    }
  }
  return [...nodes, text.slice(end)];
}

/** @type {(rows: string[], cite: Cite) => HTMLElement} */
function table(rows, cite) {
  const lines = rows.map((row, at) => {
    const cells = row
      .trim()
      .replace(/^\||\|$/g, "")
      .split(/(?<!\\)\|/);
    return element("tr", {}, ...cells.map((cell) => element(at ? "td" : "th", {}, ...spans(cell.trim(), cite))));
  });
  return element("table", {}, ...lines);
}

/** @type {(lines: string[], cite: Cite, depth: number) => HTMLElement[]} */
function blocks(lines, cite, depth) {
  const nodes = [];
  let at = 0;
  /** @param {(line: string) => unknown} belongs */
  const takeWhile = (belongs) => {
    const start = at;
    while (at < lines.length && belongs(lines[at] ?? "")) at++;
    return lines.slice(start, at);
  };
  const startsTable = () => lines[at]?.includes("|") && TABLE_RULE.test(lines[at + 1] ?? "");
  while (at < lines.length) {
    const line = lines[at] ?? "";
    const [fence, heading, item] = [FENCE.exec(line)?.[1], HEADING.exec(line), ITEM.exec(line)];
    if (!line.trim()) at++;
    else if (fence) {
      at++;
      nodes.push(element("pre", {}, takeWhile((next) => !next.trim().startsWith(fence)).join("\n")));
      at++;
    } else if (heading || RULE.test(line)) {
      const tag = heading?.[1]?.length === 1 ? "h2" : "h3";
      nodes.push(heading ? element(tag, {}, ...spans(heading[2] ?? "", cite)) : element("hr"));
      at++;
    } else if (line.startsWith(">") && depth < MAX_DEPTH) {
      const quoted = takeWhile((next) => next.startsWith(">")).map((next) => next.replace(/^> ?/, ""));
      nodes.push(element("blockquote", {}, ...blocks(quoted, cite, depth + 1)));
    } else if (item && depth < MAX_DEPTH) {
      const [indent, start] = [item[1]?.length ?? 0, Number.parseInt(item[2] ?? "", 10)];
      const list = Number.isNaN(start) ? element("ul") : element("ol", { start });
      /** @param {RegExpExecArray} next */
      const isSibling = (next) => next[1]?.length === indent && /\d/.test(next[2] ?? "") !== Number.isNaN(start);
      for (let next = ITEM.exec(line); next && isSibling(next); next = ITEM.exec(lines[at] ?? "")) {
        const [first, width] = [lines[at++] ?? "", next[0].length];
        const rest = takeWhile((inner) => !inner.trim() || inner.search(/\S/) > indent);
        const unindented = rest.map((inner) => inner.slice(Math.min(width, Math.max(inner.search(/\S/), 0))));
        list.append(element("li", {}, ...blocks([first.slice(width), ...unindented], cite, depth + 1)));
      }
      nodes.push(list);
    } else if (startsTable()) {
      at += 2;
      nodes.push(table([line, ...takeWhile((next) => next.includes("|"))], cite));
    } else {
      at++;
      const goesOn = (/** @type {string} */ next) =>
        next.trim() && !startsTable() && ![FENCE, HEADING, ITEM, RULE, /^>/].some((start) => start.test(next));
      nodes.push(element("p", { dir: "auto" }, ...spans([line, ...takeWhile(goesOn)].join("\n"), cite)));
    }
  }
  return nodes;
}

/** @type {(text: string, cite: Cite) => HTMLElement} */
export const markdown = (text, cite) =>
  element("div", { className: "markdown" }, ...blocks(text.split(/\r?\n/), cite, 0));
