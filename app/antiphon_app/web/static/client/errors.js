const MESSAGES = {
  insecure_origin: "Browsers allow the microphone only on HTTPS pages and on localhost.",
  microphone_denied: "Allow the microphone in this site's settings, and in the system's privacy settings.",
  microphone_missing: "Plug in a microphone, or close the program that is holding it.",
  speaker_failed: "The browser could not play sound. Check the output device.",
  invalid_api_key: "Enter the key that was set as server.api_key.",
  client_secret_failed: "The page could not get a client secret. Try again.",
  server_starting: "The server is still loading its models. The call starts when they are ready.",
  server_busy: "The server is taking all the calls it can. Try again soon, or raise server.max_calls.",
  server_down: "Check that antiphon serve is running, and that this device can reach it.",
  websocket_blocked: "The server answers, but its WebSocket does not. A proxy in between must pass upgrades on.",
  connection_lost: "The server has not come back. Check it and the network; the conversation is kept.",
};

/** `code` is one of the above, or that of the server's `error` event. */
export class CallError extends Error {
  name = "CallError";

  constructor(code, serverMessage) {
    super(MESSAGES[code] ?? serverMessage);
    this.code = code;
  }
}
