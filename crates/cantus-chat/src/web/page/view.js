// Draws messages. Every text goes in as a text node.

import { element, link, markdown } from "./markdown.js";

/** @import { Message, Part } from "./protocol.js" */

/**
 * @typedef {object} Actions
 * @property {(part: Part) => void} respond
 * @property {(part: Part) => void} openSource
 * @property {(message: Message) => void} askAgain Sends a user's message in place of the one with its id.
 * @property {(run: number) => string} traceOf
 */

/** @type {Record<string, [className: string, words: string]>} */
const CALL_STATES = {
  "input-streaming": ["", "being written"],
  "input-available": ["", "running"],
  "approval-requested": ["waiting", "needs your approval"],
  responded: ["", "sent"],
  "needs-result": ["waiting", "needs your answer"],
  "output-available": ["done", "done"],
  "output-error": ["failed", "failed"],
  "output-denied": ["failed", "denied"],
};

/** @type {Record<string, string>} */
const ENDINGS = { interrupted: "Stopped.", length: "The reply was cut off." };

/** @type {(text: string, onclick: () => void, className?: string) => HTMLButtonElement} */
export const button = (text, onclick, className = "") =>
  element("button", { type: "button", className, onclick }, text);

/** @type {(value: unknown) => string} */
const pretty = (value) => (typeof value === "string" ? value : (JSON.stringify(value, null, 2) ?? ""));

/** @type {(...children: Node[]) => HTMLElement} */
const row = (...children) => element("div", { className: "actions" }, ...children);

/** @type {(className: string, summary: (Node | string)[], inside: (Node | string)[]) => HTMLDetailsElement} */
const fold = (className, summary, inside) =>
  element(
    "details",
    { className, open: className === "waiting" },
    element("summary", {}, ...summary),
    element("div", { className: "inside" }, ...inside),
  );

/** @type {(part: Part, takesEdits: boolean, actions: Actions) => Node[]} */
function approval(part, takesEdits, actions) {
  const { doubts = [], untrusted = [] } = part.callProviderMetadata?.cantus ?? {};
  const warnings = [
    ...untrusted.map(({ skill, text }) => `The model has read untrusted text from ${skill}: ${text}`),
    ...doubts.map(({ path, origin }) => `${path} comes from ${origin}.`),
  ];
  const shown = element("pre", {}, pretty(part.input));
  const editor = element("textarea", { value: pretty(part.input), rows: 6, ariaLabel: "Arguments", spellcheck: false });
  const problem = element("p", { className: "error", role: "alert", hidden: true });
  /** @param {boolean} approved */
  const decide = (approved) => {
    try {
      const editedInput = approved && editor.isConnected ? JSON.parse(editor.value) : undefined;
      actions.respond({
        ...part,
        state: "approval-responded",
        approval: { id: part.toolCallId, approved, editedInput },
      });
    } catch (error) {
      Object.assign(problem, { hidden: false, textContent: `That is not JSON. ${error}` });
    }
  };
  const edit = button("Edit", () => {
    shown.replaceWith(editor);
    edit.remove();
    editor.focus();
  });
  const choices = [button("Approve", () => decide(true), "primary"), button("Deny", () => decide(false))];
  const notes = warnings.map((text) => element("p", { className: "warning" }, text));
  return [shown, ...notes, problem, row(...choices, ...(takesEdits ? [edit] : []))];
}

/** @type {(part: Part, actions: Actions) => Node[]} */
function question(part, actions) {
  const input = /** @type {{question?: unknown, options?: unknown} | undefined} */ (part.input);
  const asked = part.callProviderMetadata?.cantus?.question;
  const answer = element("textarea", { rows: 2, ariaLabel: "Your answer" });
  /** @param {unknown} output */
  const give = (output) => actions.respond({ ...part, state: "output-available", output });
  /** @type {unknown[]} */
  const options = Array.isArray(input?.options) ? input.options : [];
  const words = element("p", {}, pretty(asked?.message ?? asked ?? input?.question ?? input));
  const form = element("pre", { hidden: !asked?.schema }, pretty(asked?.schema));
  return [
    words,
    form,
    answer,
    row(
      button("Answer", () => give(answer.value), "primary"),
      ...options.map((option) => button(pretty(option), () => give(option))),
      button("Decline", () => actions.respond({ ...part, state: "output-error", errorText: "The user declined." })),
    ),
  ];
}

/** @type {(part: Part, message: Message, actions: Actions) => HTMLElement} */
function call(part, message, actions) {
  const state = part.state === "input-available" && !part.providerExecuted ? "needs-result" : (part.state ?? "");
  const [className, words] = CALL_STATES[state] ?? ["", ""];
  const status = element("span", { className: "state" }, (state === "input-available" && part.progress) || words);
  const summary = [element("strong", {}, part.type.slice("tool-".length)), status];
  if (state === "approval-requested")
    return fold(className, summary, approval(part, !!message.metadata?.takesEdits, actions));
  if (state === "needs-result") return fold(className, summary, question(part, actions));
  const values = [part.input ?? part.text, part.errorText ?? part.output].filter((value) => value !== undefined);
  return fold(
    className,
    summary,
    values.map((value) => element("pre", {}, pretty(value))),
  );
}

/** @type {(part: Part, message: Message, actions: Actions) => HTMLElement} */
function drawPart(part, message, actions) {
  const { type, text = "", url = "", title = "" } = part;
  /** @param {string} number */
  const cite = (number) => {
    const source = message.parts.find((other) => other.type === "source-document" && other.sourceId === number);
    return source && button(`[${number}]`, () => actions.openSource(source), "mark");
  };
  if (type === "text") return message.role === "user" ? element("p", { dir: "auto" }, text) : markdown(text, cite);
  if (type === "reasoning") return fold("", ["Reasoning"], [text]);
  if (type === "source-document")
    return button(`[${part.sourceId}] ${title}`, () => actions.openSource(part), "source");
  if (type === "source-url") return Object.assign(link(url, title), { className: "source" });
  if (type !== "file") return call(part, message, actions);
  return url.startsWith("data:image/")
    ? element("img", { className: "picture", src: url, alt: part.filename ?? "An image" })
    : element("p", { className: "remark" }, part.filename ?? part.mediaType ?? "A file");
}

/** A message on the page. It draws again only the parts that have changed. */
export class MessageView {
  /** @type {Map<Part, HTMLElement>} */
  #drawn = new Map();
  #sources = 0;
  #parts = element("div", { className: "parts" });
  #footer = row();

  /**
   * @param {Message} message
   * @param {Message} question The user's message: this one, or the one that it answers.
   * @param {Actions} actions
   */
  constructor(message, question, actions) {
    this.message = message;
    this.question = question;
    this.actions = actions;
    this.element = element(
      "article",
      { ariaLabel: message.role === "user" ? "You" : "Reply" },
      this.#parts,
      this.#footer,
    );
  }

  /** @param {boolean} isBusy */
  draw(isBusy) {
    const { message, actions } = this;
    const parts = message.parts.filter((part) => part.type !== "step-start");
    // A text's marks become buttons once its sources have come.
    const sources = parts.filter((part) => part.type === "source-document").length;
    const old = [...this.#drawn];
    this.#drawn = new Map();
    parts.forEach((part, at) => {
      const [oldPart, oldNode] = old[at] ?? [];
      // A call that still waits keeps what the user has typed into it.
      const stillWaits =
        oldNode?.matches(".waiting") && part.state === oldPart?.state && part.toolCallId === oldPart?.toolCallId;
      const isSame = (part === oldPart || stillWaits) && (part.type !== "text" || sources === this.#sources);
      const node = isSame && oldNode ? oldNode : drawPart(part, message, actions);
      if (node !== oldNode) {
        if (node instanceof HTMLDetailsElement && oldNode?.matches("details[open]:not(.waiting)")) node.open = true;
        oldNode ? oldNode.replaceWith(node) : this.#parts.append(node);
      }
      this.#drawn.set(part, node);
    });
    for (const [, node] of old.slice(parts.length)) node.remove();
    this.#sources = sources;
    this.element.className = `message ${message.role}${isBusy ? " busy" : ""}`;
    this.#footer.replaceChildren(...(isBusy ? [] : this.#closing()));
  }

  #closing() {
    const { message, question, actions } = this;
    if (message.role === "user") return [button("Edit", () => this.#edit(), "quiet")];
    const { run, hasTrace, error, finishReason = "" } = message.metadata ?? {};
    /** @type {Node[]} */
    const nodes = [button("Retry", () => actions.askAgain(question), "quiet")];
    if (run && hasTrace)
      nodes.push(element("a", { className: "quiet", href: actions.traceOf(run), target: "_blank" }, "Trace"));
    const ending = error ?? ENDINGS[finishReason];
    return ending ? [...nodes, element("span", { className: error ? "error" : "remark" }, ending)] : nodes;
  }

  #edit() {
    const { message, actions } = this;
    const [texts, files] = [
      message.parts.filter((it) => it.type === "text"),
      message.parts.filter((it) => it.type !== "text"),
    ];
    const editor = element("textarea", {
      value: texts.map((it) => it.text).join(""),
      rows: 3,
      ariaLabel: "Edit your message",
    });
    const send = () => actions.askAgain({ ...message, parts: [...files, { type: "text", text: editor.value }] });
    const cancel = () => this.element.replaceChildren(this.#parts, this.#footer);
    const choices = row(button("Send", send, "primary"), button("Cancel", cancel));
    this.element.replaceChildren(element("div", { className: "editing" }, editor, choices));
    editor.focus();
  }
}
