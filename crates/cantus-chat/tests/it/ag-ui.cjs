// AG-UI's own client, which checks the order of events, against the desk's service.

const assert = require("node:assert/strict");
const { test } = require("node:test");
const { HttpAgent } = require("@ag-ui/client");

const url = `${process.argv[2]}/ag-ui`;
const it = (name, body) => test(name, { timeout: 60_000 }, body);
const roles = (agent) => agent.messages.map((message) => message.role).filter((role) => role !== "reasoning");

async function run(agent, parameters = {}, watch = () => {}) {
  const events = [];
  const onEvent = ({ event }) => {
    events.push(event);
    watch(event);
  };
  await agent.runAgent(parameters, { onEvent });
  return events;
}

function say(agent, content, parameters, watch) {
  agent.addMessage({ id: crypto.randomUUID(), role: "user", content });
  return run(agent, parameters, watch);
}

it("streams reasoning, text, arguments, progress and citations", async () => {
  const agent = new HttpAgent({ url });
  await say(agent, "一");
  await say(agent, "二");
  assert.deepEqual(agent.messages.slice(-2).map((message) => message.content), ["Recalling.", "Heard 一, 二"]);
  await run(agent, { forwardedProps: { regenerate: true } });
  assert.equal(agent.messages.at(-1).content, "Heard 一, 二");

  const events = [...(await say(agent, 'call look {"n":1}')), ...(await say(agent, "say At nine [1]."))];
  assert.equal(events.filter((event) => event.type === "TOOL_CALL_ARGS").length, 7);
  assert.deepEqual(events.filter((event) => event.type === "CUSTOM").map((event) => event.name), ["progress", "citation"]);
  assert.equal(agent.messages.find((message) => message.role === "tool").content, '{"look":1}');
});

it("is interrupted for approval", async () => {
  for (const [entry, text] of [
    [{ status: "resolved", payload: { approved: true } }, 'Got {"pay":5}'],
    [{ status: "resolved", payload: { approved: true, editedArgs: { n: 4 } } }, '{"pay":4}'],
    [{ status: "resolved", payload: { approved: false } }, "Got denied"],
    [{ status: "cancelled" }, "Got denied"],
  ]) {
    const agent = new HttpAgent({ url });
    await say(agent, 'call pay {"n":"5"}');
    assert.equal(agent.messages.at(-1).toolCalls[0].function.arguments, '{"n":5}');
    await run(agent, { resume: [{ interruptId: agent.pendingInterrupts[0].id, ...entry }] });
    assert.deepEqual(roles(agent), ["user", "assistant", "tool", "assistant"]);
    assert.ok(agent.messages.at(-1).content.endsWith(text));
  }
});

it("offers its own tools, which never take the place of the server's", async () => {
  const agent = new HttpAgent({ url });
  const tools = ["confetti", "look"].map((name) => ({ name, description: "", parameters: { type: "object" } }));
  const { outcome } = (await say(agent, "call confetti; look", { tools })).at(-1);
  assert.equal(outcome.pendingToolCallIds.length, 1);
  agent.addMessage({ id: "result", role: "tool", toolCallId: outcome.pendingToolCallIds[0], content: "thrown" });
  await run(agent, { tools });
  assert.equal(agent.messages.at(-1).content, 'Got thrown and {"look":null}');
  assert.deepEqual(roles(agent), ["user", "assistant", "tool", "tool", "assistant"]);
});

it("attaches again and misses nothing", async () => {
  const agent = new HttpAgent({ url });
  const onText = (act) => (event) => event.delta === "One, " && act();
  await say(agent, "slow", {}, onText(() => agent.abortRun()));
  const again = new HttpAgent({ url, threadId: agent.threadId, initialMessages: agent.messages });
  await run(again, {}, onText(() => fetch(new URL("/release", url), { method: "POST" })));
  assert.deepEqual(again.messages.map((message) => message.content), ["slow", "One, two."]);
});

it("gets its chat back after a reload, and answers with no history", async () => {
  const agent = new HttpAgent({ url });
  await say(agent, "call pay");
  const reloaded = new HttpAgent({ url, threadId: agent.threadId });
  await run(reloaded);
  assert.deepEqual(roles(reloaded), ["user", "assistant"]);
  reloaded.setMessages(reloaded.messages.slice(0, 1));
  await run(reloaded, { resume: [{ interruptId: reloaded.pendingInterrupts[0].id, status: "resolved", payload: true }] });
  assert.equal(reloaded.messages.at(-1).content, 'Got {"pay":null}');
});

it("takes an upload, and reports an error", async () => {
  const agent = new HttpAgent({ url });
  const image = { type: "image", source: { type: "data", value: "AAAA", mimeType: "image/png" } };
  await say(agent, [{ type: "text", text: "files" }, image]);
  assert.match(agent.messages.at(-1).content, /image\/png/);
  assert.match((await say(agent, "fail")).at(-1).message, /^The model failed/);
});
