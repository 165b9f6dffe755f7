import { Call, CallError } from "../client/antiphon.js";
import { clearCaptions, followCaptions, showCaption } from "./captions.js";
import { chosenDevices } from "./devices.js";
import { byId } from "./dom.js";
import { clearNotice, showNotice } from "./notice.js";
import { showStatus } from "./status.js";

let call = newCall();
let isOver = false; // hung up on purpose, so the next call is a new conversation
let wantsMicrophone = true;

function newCall() {
  const made = new Call();
  made.addEventListener("caption", ({ detail }) => showCaption(detail));
  made.addEventListener("problem", ({ detail }) => report(detail));
  made.addEventListener("server", ({ detail: { trace } }) => {
    if (trace?.outcome === "empty" && trace.transcript) showNotice({ code: "empty_reply", message: "Try saying it another way." });
  });
  made.addEventListener("ended", () => (isOver = true));
  made.addEventListener("state", ({ detail: state }) => {
    if (state !== "connecting") clearNotice("server_starting");
    if (!["reconnecting", "idle"].includes(state)) clearNotice("server_busy");
    if (state === "speaking") ["engine_failed", "empty_reply"].forEach((code) => clearNotice(code));
    showStatus(made);
  });
  return made;
}

async function dial() {
  if (isOver) {
    call = Object.assign(newCall(), { muted: call.muted });
    clearCaptions();
    isOver = false;
  }
  clearNotice();
  const { microphone, speaker } = chosenDevices();
  const apiKey = byId("key").value.trim();
  const transport = new URLSearchParams(location.search).get("transport") ?? "websocket";
  await call.start({ apiKey, speaker, transport, microphone: wantsMicrophone && microphone }).catch(report);
}

async function openMicrophone() {
  wantsMicrophone = true;
  clearNotice();
  await call.useMicrophone(chosenDevices().microphone).catch(report);
  showStatus(call);
}

function report(error) {
  if (error.code === "insecure_origin") showNotice(error);
  else if (error.code?.startsWith?.("microphone")) {
    const message = `${error.message} You can type meanwhile.`;
    showNotice({ code: error.code, message }, () => (call.state === "idle" ? dial() : openMicrophone()));
  } else showNotice(error, call.state === "idle" ? dial : null);
  showStatus(call);
}

byId("call").onclick = ({ detail: clicks }) => {
  if (clicks > 1) return; // a double click is one action
  if (call.state === "idle") {
    wantsMicrophone = true;
    return dial();
  }
  isOver = true;
  call.hangUp();
};

byId("mute").onclick = () => {
  const lacksMicrophone = call.state !== "idle" && !call.hasMicrophone;
  call.muted = !lacksMicrophone && !call.muted;
  if (lacksMicrophone) openMicrophone();
  showStatus(call);
};

byId("composer").onsubmit = (event) => {
  event.preventDefault();
  const text = byId("typed").value.trim();
  if (!text) return;
  byId("typed").value = "";
  if (call.state === "idle") {
    wantsMicrophone = false;
    dial();
  }
  followCaptions();
  call.say(text);
};

byId("microphone").onchange = () => call.state !== "idle" && wantsMicrophone && openMicrophone();
byId("speaker").onchange = () => call.useSpeaker(chosenDevices().speaker).catch(report);
byId("interrupt").onclick = () => call.interrupt();
addEventListener("keydown", ({ key }) => key === "Escape" && !byId("devices").matches(":popover-open") && call.interrupt());
addEventListener("pagehide", () => call.hangUp());

if (!isSecureContext || !navigator.mediaDevices?.getUserMedia) report(new CallError("insecure_origin"));
