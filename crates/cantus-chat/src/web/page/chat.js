// The page: the list of chats, the open chat and its stream. The address's fragment is the chat's id.

import { element } from "./markdown.js";
import { apply, chunks, dropIfWaiting, Refusal, request } from "./protocol.js";
import { button, MessageView } from "./view.js";

/** @import { Message, Part } from "./protocol.js" */

const RECONNECT_MS = 1000;

/** @type {(id: string) => HTMLElement} */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
const text = /** @type {HTMLTextAreaElement} */ (byId("text"));
const picker = /** @type {HTMLInputElement} */ (byId("picker"));

// `randomUUID` needs HTTPS.
const newId = () => Array.from(crypto.getRandomValues(new Uint32Array(3)), (word) => word.toString(36)).join("");

let chat = "";
/** @type {MessageView[]} */
let views = [];
/** @type {Part[]} */
let files = [];
/** Ends the reading of the open chat's stream, and not its run. */
let reading = new AbortController();
let isBusy = false;
/** @type {Part[]} Answers to calls, which wait while an earlier answer's call runs. */
let responses = [];
let wantsStop = false;

const newestRun = () => views.at(-1)?.message.metadata?.run ?? 0;
const path = () => `/${encodeURIComponent(chat)}`;

/** @param {unknown} error */
function report(error) {
  byId("notice").textContent = error instanceof Error ? error.message : String(error);
}

/** @type {import("./view.js").Actions} */
const actions = {
  respond(part) {
    const last = views.at(-1);
    if (!last) return;
    last.message.parts = last.message.parts.map((old) =>
      old.toolCallId === part.toolCallId ? { ...old, state: "responded" } : old,
    );
    last.draw(isBusy);
    text.focus();
    responses.push(part);
    sendResponses();
  },
  askAgain(message) {
    if (isBusy) return;
    const [first, seen] = [views.findIndex((view) => view.message.id === message.id), newestRun()];
    for (const view of views.splice(first)) view.element.remove();
    ask(message, seen, message.id);
  },
  openSource(part) {
    byId("place").textContent = part.title ?? "";
    byId("quote").textContent = part.providerMetadata?.cantus?.text ?? "";
    /** @type {HTMLDialogElement} */ (byId("passage")).showModal();
  },
  traceOf: (run) => `api/chat${path()}/runs/${run}`,
};

function sendResponses() {
  const last = views.at(-1);
  if (!last || isBusy || responses.length === 0) return;
  stream(last, { id: chat, message: { id: last.message.id, role: "assistant", parts: responses.splice(0) } });
}

/** While the connection is lost, the wish is kept for when it is back. */
async function sendStop() {
  wantsStop = true;
  await request("DELETE", `${path()}/stream`);
  wantsStop = false;
}

/** @param {Message} message */
function add(message) {
  const view = new MessageView(
    message,
    message.role === "user" ? message : (views.at(-1)?.message ?? message),
    actions,
  );
  views.push(view);
  view.draw(false);
  byId("messages").append(view.element);
  return view;
}

/** Keeps the end in view, unless the user has scrolled away from it. @param {() => void} change */
function following(change) {
  const scroller = byId("scroller");
  const wasAtEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 80;
  change();
  if (wasAtEnd) scroller.scrollTop = scroller.scrollHeight;
}

/** @param {boolean} busy */
function setBusy(busy) {
  const hadFocus = document.activeElement === byId(busy ? "send" : "stop");
  isBusy = busy;
  byId("send").hidden = busy;
  byId("stop").hidden = !busy;
  if (hadFocus) text.focus();
}

/**
 * Posts `body`, or else attaches, and attaches again whenever the connection is lost.
 * @param {MessageView} view
 * @param {object} [body]
 * @returns {Promise<boolean>} Whether the service took it.
 */
async function stream(view, body) {
  const [{ signal }, attach] = [reading, `${path()}/stream`];
  let [frame, wasTaken] = [0, !body];
  const draw = () => {
    frame = 0;
    following(() => view.draw(true));
  };
  setBusy(true);
  draw();
  while (!signal.aborted) {
    try {
      if (wantsStop) await sendStop();
      const response = await (wasTaken ? request("GET", attach, undefined, signal) : request("POST", "", body, signal));
      report("");
      if (wasTaken) Object.assign(view.message, { parts: [], metadata: {} });
      wasTaken = true;
      for await (const chunk of chunks(response)) {
        apply(view.message, chunk);
        if (chunk.type === "start") listChats();
        frame ||= requestAnimationFrame(draw);
      }
      break;
    } catch (error) {
      if (signal.aborted) break;
      if (error instanceof Refusal) {
        // The page may be behind the chat, as when another tab has answered.
        if (wasTaken) setBusy(false);
        else await open();
        view.draw(false);
        report(error);
        return wasTaken;
      }
      report("The connection is lost. Trying again…");
      await new Promise((resolve) => setTimeout(resolve, RECONNECT_MS));
    }
  }
  cancelAnimationFrame(frame);
  if (signal.aborted) return true;
  following(() => view.draw(false));
  setBusy(false);
  byId("status").textContent = view.element.firstChild?.textContent ?? "";
  listChats();
  sendResponses();
  return true;
}

/**
 * @param {Message} message
 * @param {number} newestRun With this, neither a stale tab nor a repeated request can start a run.
 * @param {string} [messageId] The message that it replaces.
 */
function ask(message, newestRun, messageId) {
  history.replaceState(null, "", `#${encodeURIComponent(chat)}`);
  const earlier = views.at(-1);
  if (earlier) {
    earlier.message.parts = earlier.message.parts.map(dropIfWaiting);
    earlier.draw(false);
  }
  add(message);
  const reply = add({ id: "", role: "assistant", parts: [] });
  reply.element.scrollIntoView();
  return stream(reply, { id: chat, message, messageId, newestRun });
}

async function listChats() {
  /** @type {{chats: {id: string, title: string}[]}} */
  const { chats } = await request("GET", "").then(
    (response) => response.json(),
    (error) => {
      report(error);
      return { chats: [] };
    },
  );
  const item = (/** @type {(typeof chats)[number]} */ { id, title }) => {
    const [href, ariaCurrent] = [`#${encodeURIComponent(id)}`, id === chat ? "page" : null];
    return element("li", {}, element("a", { className: "chat", href, ariaCurrent }, title || "Untitled"));
  };
  byId("chats").replaceChildren(...chats.map(item));
  const current = chats.find(({ id }) => id === chat);
  document.title = byId("title").textContent = current ? current.title || "Untitled" : "New chat";
  byId("rename").hidden = byId("delete").hidden = !current;
}

async function open() {
  reading.abort();
  reading = new AbortController();
  const { signal } = reading;
  chat = new URLSearchParams(`id=${location.hash.slice(1)}`).get("id") || newId();
  [views, responses, wantsStop] = [[], [], false];
  byId("messages").replaceChildren();
  showMenu(false);
  report("");
  // Nothing is sent before the history has come, which it would end up above.
  isBusy = true;
  listChats();
  try {
    /** @type {{messages: Message[]}} */
    const { messages } = await (await request("GET", path(), undefined, signal)).json();
    const last = messages.map(add).at(-1);
    last?.element.scrollIntoView({ block: "end" });
    setBusy(false);
    if (last?.message.metadata?.isUnfinished) stream(last);
  } catch (error) {
    if (signal.aborted) return;
    setBusy(false);
    report(error);
  }
}

/** @param {boolean} isOpen */
function showMenu(isOpen) {
  byId("side").classList.toggle("open", isOpen);
  byId("menu").ariaExpanded = String(isOpen);
  if (isOpen) byId("new").focus();
}

/** @param {Part[]} parts */
function setFiles(parts) {
  files = parts;
  const chip = (/** @type {Part} */ file) => {
    const remove = button(`${file.filename} ×`, () => setFiles(files.filter((other) => other !== file)));
    return Object.assign(remove, { ariaLabel: `Remove ${file.filename}` });
  };
  byId("files").replaceChildren(...files.map(chip));
}

/** @param {Iterable<File>} chosen */
function attach(chosen) {
  for (const file of chosen) {
    const reader = new FileReader();
    // Browsers have no type for many files of text, such as Markdown and source code.
    const mediaType = file.type || "text/plain";
    reader.onload = () =>
      setFiles([...files, { type: "file", filename: file.name, mediaType, url: String(reader.result) }]);
    reader.onerror = () => report(`${file.name} cannot be read.`);
    reader.readAsDataURL(file);
  }
}

async function send() {
  const [words, attached] = [text.value, files];
  if (isBusy || (!words.trim() && !attached.length)) return;
  text.value = "";
  setFiles([]);
  const parts = words.trim() ? [...attached, { type: "text", text: words }] : attached;
  if (!(await ask({ id: newId(), role: "user", parts }, newestRun()))) {
    text.value = words + text.value;
    setFiles(attached);
  }
}

function startNew() {
  history.pushState(null, "", location.pathname);
  open();
  text.focus();
}

byId("composer").onsubmit = (event) => {
  event.preventDefault();
  send();
};
text.onkeydown = (event) => {
  // The Enter that ends an input method's composition sends nothing. Safari gives it only the code 229.
  if (event.key !== "Enter" || event.shiftKey || event.isComposing || event.keyCode === 229) return;
  event.preventDefault();
  send();
};
text.onpaste = (event) => attach(event.clipboardData?.files ?? []);
picker.onchange = () => {
  attach(picker.files ?? []);
  picker.value = "";
};
byId("attach").onclick = () => picker.click();
byId("stop").onclick = () => sendStop().catch(report);
byId("new").onclick = startNew;
byId("menu").onclick = () => showMenu(byId("menu").ariaExpanded !== "true");
byId("chats").onclick = () => showMenu(false);
byId("rename").onclick = () => {
  const title = prompt("The chat's title", byId("title").textContent ?? "");
  if (title) request("PATCH", path(), { title }).then(listChats, report);
};
byId("delete").onclick = () =>
  confirm("Delete this chat for good?") && request("DELETE", path()).then(startNew, report);
addEventListener("hashchange", open);
open();
text.focus();
