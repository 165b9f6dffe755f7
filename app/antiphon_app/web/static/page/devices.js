import { byId } from "./dom.js";

const MENUS = { audioinput: byId("microphone"), audiooutput: byId("speaker") };

// Where a page cannot choose the output, the system does.
MENUS.audiooutput.parentElement.hidden = !globalThis.AudioContext?.prototype.setSinkId;
navigator.mediaDevices?.addEventListener?.("devicechange", listDevices);
byId("devices").addEventListener("toggle", listDevices);
listDevices();

export function chosenDevices() {
  return { microphone: MENUS.audioinput.value, speaker: MENUS.audiooutput.value };
}

async function listDevices() {
  const devices = (await navigator.mediaDevices?.enumerateDevices?.()) ?? [];
  const named = devices.filter(({ label, deviceId }) => label && deviceId !== "default");
  byId("devices").querySelector("p").hidden = named.length > 0;
  for (const [kind, menu] of Object.entries(MENUS)) {
    const chosen = menu.value;
    const options = named
      .filter((device) => device.kind === kind)
      .map(({ label, deviceId }) => new Option(label, deviceId, false, deviceId === chosen));
    menu.replaceChildren(new Option("System default", ""), ...options);
    if (menu.value !== chosen) menu.dispatchEvent(new Event("change")); // it was unplugged
  }
}
