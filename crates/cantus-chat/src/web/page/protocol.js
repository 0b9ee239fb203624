// The service's routes, and the UI message stream that they speak.

/**
 * @typedef {object} Details
 * @property {{path: string, origin: string}[]} [doubts]
 * @property {{skill: string, text: string}[]} [untrusted]
 * @property {{message?: string, schema?: object}} [question]
 * @property {string} [text]
 *
 * @typedef {object} Part
 * @property {string} type
 * @property {string} [text]
 * @property {string} [url]
 * @property {string} [mediaType]
 * @property {string} [filename]
 * @property {string} [title]
 * @property {string} [sourceId]
 * @property {string} [toolCallId]
 * @property {string} [state]
 * @property {unknown} [input]
 * @property {unknown} [output]
 * @property {string} [errorText]
 * @property {string} [progress]
 * @property {boolean} [providerExecuted]
 * @property {{id?: string, approved?: boolean, editedInput?: unknown}} [approval]
 * @property {{cantus?: Details}} [providerMetadata]
 * @property {{cantus?: Details}} [callProviderMetadata]
 *
 * @typedef {object} Metadata
 * @property {number} [run]
 * @property {boolean} [hasTrace]
 * @property {boolean} [takesEdits]
 * @property {boolean} [isUnfinished]
 * @property {string} [error]
 * @property {string} [finishReason]
 *
 * @typedef {{id: string, role: "user" | "assistant", parts: Part[], metadata?: Metadata}} Message
 *
 * @typedef {object} ChunkFields
 * @property {string} [delta]
 * @property {string} [inputTextDelta]
 * @property {string} [toolName]
 * @property {string} [messageId]
 * @property {Metadata} [messageMetadata]
 * @property {string} [finishReason]
 * @property {{toolCallId: string, message: string}} [data]
 * @typedef {Part & ChunkFields} Chunk
 */

/** The service answered, and said no. */
export class Refusal extends Error {}

/** @type {(method: string, path: string, body?: object, signal?: AbortSignal) => Promise<Response>} */
export async function request(method, path, body, signal) {
  const headers = { "Content-Type": "application/json" };
  const response = await fetch(`api/chat${path}`, { method, headers, body: JSON.stringify(body), signal });
  if (response.ok) return response;
  const said = await response.json().catch(() => ({}));
  // With no words of the service's, it is a proxy that cannot reach it.
  throw said.error ? new Refusal(said.error) : new Error(`HTTP ${response.status}`);
}

/**
 * Fails if the stream breaks off before its end.
 * @param {Response} response
 * @returns {AsyncGenerator<Chunk>}
 */
export async function* chunks(response) {
  if (!response.body || response.status === 204) return;
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const lines = read.value.split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop() ?? "";
    for (const line of lines) {
      if (line === "data: [DONE]") return;
      if (line.startsWith("data: ")) yield JSON.parse(line.slice("data: ".length));
    }
  }
  throw new Error("the stream broke off");
}

/** @type {Record<string, string>} */
const STATES = {
  "tool-input-start": "input-streaming",
  "tool-input-available": "input-available",
  "tool-approval-request": "approval-requested",
  "tool-output-available": "output-available",
  "tool-output-error": "output-error",
  "tool-output-denied": "output-denied",
};

/**
 * A part that changes is replaced by a new object, which tells the view to draw it again.
 * @type {(message: Message, chunk: Chunk) => void}
 */
export function apply(message, chunk) {
  const { parts } = message;
  const { type, toolName, providerMetadata, ...fields } = chunk;
  const id = chunk.toolCallId ?? chunk.data?.toolCallId;
  const at = id ? parts.findLastIndex((part) => part.toolCallId === id) : parts.length - 1;
  const old = parts[at];
  if (type === "start") Object.assign(message, { id: chunk.messageId, metadata: chunk.messageMetadata });
  else if (type === "start-step") parts.push({ type: "step-start" });
  else if (type === "reset-step") parts.length = parts.findLastIndex((part) => part.type === "step-start") + 1;
  else if (type === "text-start" || type === "reasoning-start")
    parts.push({ type: type.replace("-start", ""), text: "" });
  else if (type.startsWith("source-")) parts.push(chunk);
  else if (type === "error") message.metadata = { ...message.metadata, error: chunk.errorText };
  else if (type === "abort" || type === "finish") {
    message.metadata = { ...message.metadata, finishReason: chunk.finishReason ?? "interrupted" };
  } else if (type in STATES) {
    const call = { type: `tool-${toolName}`, ...old, ...fields, state: STATES[type] };
    if (providerMetadata) call.callProviderMetadata = providerMetadata;
    parts[old ? at : parts.length] = call;
  } else if (old && type.endsWith("-delta")) {
    parts[at] = { ...old, text: (old.text ?? "") + (chunk.delta ?? chunk.inputTextDelta) };
  } else if (old && type === "data-progress") parts[at] = { ...old, progress: chunk.data?.message };
}

/**
 * A new message drops the calls that still wait.
 * @type {(part: Part) => Part}
 */
export const dropIfWaiting = (part) =>
  part.state === "approval-requested" || part.state === "input-available"
    ? { ...part, state: "output-error", errorText: "The call did not run." }
    : part;
