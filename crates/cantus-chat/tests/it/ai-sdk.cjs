// The `Chat` that `useChat` wraps, against the desk's service.

const assert = require("node:assert/strict");
const { test } = require("node:test");
const ai = require("ai");

const api = `${process.argv[2]}/api/chat`;
const release = () => fetch(new URL("/release", api), { method: "POST" });
const textOf = (message) => message.parts.flatMap((part) => (part.type === "text" ? [part.text] : [])).join("");
const callOf = (chat) => chat.lastMessage.parts.find((part) => part.toolCallId);

async function until(holds) {
  while (!holds()) await new Promise((resolve) => setTimeout(resolve, 5));
}

function open(id, options = {}, messages = []) {
  const state = {
    status: "ready",
    messages,
    pushMessage: (message) => state.messages.push(structuredClone(message)),
    popMessage: () => state.messages.pop(),
    replaceMessage: (at, message) => state.messages.splice(at, 1, structuredClone(message)),
    snapshot: structuredClone.bind(globalThis),
  };
  const sendAutomaticallyWhen = (chat) =>
    ai.lastAssistantMessageIsCompleteWithApprovalResponses(chat) || ai.lastAssistantMessageIsCompleteWithToolCalls(chat);
  const transport = new ai.DefaultChatTransport({ api });
  return new (class extends ai.AbstractChat {})({ id, state, transport, sendAutomaticallyWhen, ...options });
}

async function reload(id, options) {
  const { messages } = await (await fetch(`${api}/${id}`)).json();
  return open(id, options, await ai.validateUIMessages({ messages }));
}

const answered = (chat) => until(() => chat.status === "error" || (chat.status === "ready" && textOf(chat.lastMessage)));
const it = (name, body) => test(name, { timeout: 60_000 }, body);

it("streams reasoning and text, and edits and regenerates", async () => {
  const chat = open("text");
  await chat.sendMessage({ text: "一" });
  assert.deepEqual(chat.lastMessage.parts.map((part) => part.type), ["step-start", "reasoning", "text"]);
  await chat.sendMessage({ text: "二" });
  await chat.regenerate();
  assert.equal(textOf(chat.lastMessage), "Heard 一, 二");
  await chat.sendMessage({ text: "三", messageId: chat.messages[2].id });
  assert.equal(textOf(chat.lastMessage), "Heard 一, 三");
  const brief = ({ messages }) => messages.map((message) => [message.id, textOf(message)]);
  assert.deepEqual(brief(await reload("text")), brief(chat));
});

it("streams a call's arguments and progress, and hands the browser none of the server's calls", async () => {
  const seen = [];
  const chat = open("call", { onData: ({ data }) => seen.push(data.message), onToolCall: () => seen.push("called") });
  await chat.sendMessage({ text: 'call look {"n":1}; fail' });
  const calls = chat.lastMessage.parts.filter((part) => part.toolCallId);
  assert.deepEqual(calls.map((call) => [call.type, call.output ?? call.errorText]), [["tool-look", { look: 1 }], ["tool-fail", "The call failed."]]);
  assert.deepEqual(seen, ["halfway", "halfway"]);
  await reload("call");
});

it("keeps an approval through a reload, and takes a yes or a no", async () => {
  for (const [approved, state, text] of [[true, "output-available", 'Got {"pay":5}'], [false, "output-denied", "Got denied"]]) {
    await open(`pay-${approved}`).sendMessage({ text: 'call pay {"n":"5"}' });
    const chat = await reload(`pay-${approved}`);
    await chat.resumeStream();
    assert.deepEqual([callOf(chat).state, callOf(chat).input], ["approval-requested", { n: 5 }]);
    await chat.addToolApprovalResponse({ id: callOf(chat).approval.id, approved });
    await answered(chat);
    for (const seen of [chat, await reload(chat.id)]) {
      assert.deepEqual([seen.messages.length, callOf(seen).state, textOf(seen.lastMessage)], [2, state, text]);
    }
  }
});

it("runs a browser's tool once", async () => {
  let runs = 0;
  const onToolCall = ({ toolCall }) => {
    runs++;
    chat.addToolOutput({ tool: "locate", toolCallId: toolCall.toolCallId, output: "Taipei" });
  };
  const chat = open("browser", { onToolCall });
  await chat.sendMessage({ text: "call locate" });
  await answered(chat);
  await chat.resumeStream();
  assert.deepEqual([runs, chat.messages.length, textOf(chat.lastMessage)], [1, 2, "Got Taipei"]);
});

it("attaches again and misses nothing", async () => {
  const chat = open("lost");
  chat.sendMessage({ text: "slow" });
  await until(() => chat.messages.length === 2 && textOf(chat.lastMessage));
  await chat.stop();
  const resumed = chat.resumeStream();
  await release();
  await resumed;
  assert.deepEqual(chat.messages.map(textOf), ["slow", "One, two."]);
});

it("takes uploads, and gives citations and errors", async () => {
  const chat = open("more");
  const files = [
    { type: "file", mediaType: "image/png", url: "data:image/png;base64,AAAA" },
    { type: "file", mediaType: "text/plain", filename: "筆記.txt", url: "data:text/plain;base64,aGk=" },
  ];
  await chat.sendMessage({ text: "files", files });
  assert.match(textOf(chat.lastMessage), /image\/png.*筆記\.txt/);
  assert.deepEqual((await reload("more")).messages[0].parts.slice(0, 2), files);
  await chat.sendMessage({ text: "say At nine [1]." });
  assert.equal(chat.lastMessage.parts.at(-1).title, "hours.md");
  await chat.sendMessage({ text: "fail" });
  assert.match(chat.error.message, /^The model failed/);
});
