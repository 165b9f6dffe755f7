// OpenAI's Node SDK, given the server's address and some lines to say. Prints what it gets.
import OpenAI from "openai";
import { OpenAIRealtimeWS } from "openai/realtime/ws";

const [baseURL, ...lines] = process.argv.slice(2);
const call = new OpenAIRealtimeWS({ model: "gpt-realtime" }, new OpenAI({ baseURL, apiKey: "unused" }));
const parameters = { type: "object", properties: { city: { type: "string" } } };

function answer(item) {
  call.send({ type: "conversation.item.create", item });
  call.send({ type: "response.create" });
}

function sayNext() {
  const text = lines.shift();
  if (text) answer({ type: "message", role: "user", content: [{ type: "input_text", text }] });
  else call.close();
}

call.on("session.created", () => {
  const tools = [{ type: "function", name: "weather", parameters }];
  call.send({ type: "session.update", session: { type: "realtime", tools } });
  sayNext();
});
call.on("response.output_audio_transcript.done", ({ transcript }) => console.log("said:", transcript));
call.on("response.done", ({ response }) => {
  const asked = response.output.find((item) => item.type === "function_call");
  if (!asked) return sayNext();
  console.log("tool:", JSON.parse(asked.arguments).city);
  answer({ type: "function_call_output", call_id: asked.call_id, output: "Sunny" });
});
