import { byId } from "./dom.js";

const TITLES = {
  insecure_origin: "The microphone needs a secure page",
  microphone_denied: "The microphone is blocked",
  microphone_missing: "No microphone",
  speaker_failed: "No sound",
  invalid_api_key: "This server needs a key",
  server_starting: "The server is starting",
  server_busy: "The server is busy",
  server_stopping: "The server is stopping",
  server_unhealthy: "The server is not well",
  host_not_allowed: "The server does not know this name",
  origin_not_allowed: "The server does not know this page",
  idle_limit: "The call was ended",
  call_length_limit: "The call was ended",
  server_down: "The server is not answering",
  websocket_blocked: "The call could not connect",
  connection_lost: "The connection was lost",
  empty_reply: "The assistant had no answer",
  engine_failed: "That turn failed",
};

let shown = null;
let retry = null;

byId("dismiss").onclick = () => clearNotice();
byId("retry").onsubmit = (event) => {
  event.preventDefault();
  retry?.();
};

/** Says what happened and what to do. `onRetry`, if given, gets a button. */
export function showNotice({ code, message }, onRetry = null) {
  [shown, retry] = [code, onRetry];
  const needsKey = code === "invalid_api_key";
  const title = needsKey && byId("key").value ? "That key was refused" : TITLES[code];
  byId("notice").hidden = false;
  byId("notice").dataset.code = code;
  byId("notice-title").textContent = title ?? "Something went wrong";
  byId("notice-text").textContent = message;
  byId("retry-button").hidden = !onRetry;
  byId("retry-button").textContent = needsKey ? "Connect" : "Try again";
  byId("key").hidden = !needsKey;
  byId("secure-help").hidden = code !== "insecure_origin";
  if (code === "insecure_origin") explainSecureOrigins();
  if (needsKey) byId("key").focus();
  if (needsKey) byId("key").select();
}

/** Clears the notice, or only one with the given code. */
export function clearNotice(code = shown) {
  if (code !== shown) return;
  const hadFocus = byId("notice").contains(document.activeElement);
  byId("notice").hidden = true;
  if (hadFocus) byId("scroller").focus(); // not a button, which a second Enter would press
  shown = retry = null;
}

function explainSecureOrigins() {
  const port = location.port || 8765;
  const host = ["localhost", "127.0.0.1", "[::1]"].includes(location.hostname) ? "SERVER" : location.hostname;
  byId("tunnel-address").textContent = `http://localhost:${port}`;
  byId("tunnel-command").textContent = `ssh -L ${port}:localhost:${port} ${host}`;
  byId("tls-address").textContent = `https://${host}:${port}`;
  byId("tls-command").textContent =
    `antiphon serve --host 0.0.0.0 --port ${port} --tls-cert cert.pem --tls-key key.pem --set server.api_key=CHOOSE-ONE`;
}
