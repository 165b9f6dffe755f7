/** The protocol's audio: 16-bit little-endian mono at 24 kHz, in base64. */
export const RATE = 24000;

export function encode(samples) {
  const view = new DataView(new ArrayBuffer(2 * samples.length));
  samples.forEach((sample, at) => {
    view.setInt16(2 * at, Math.max(-32768, Math.min(32767, Math.round(sample * 32768))), true);
  });
  return btoa(String.fromCharCode(...new Uint8Array(view.buffer)));
}

export function decode(base64) {
  const bytes = atob(base64);
  const view = new DataView(new Uint8Array(bytes.length).map((_, at) => bytes.charCodeAt(at)).buffer);
  return new Float32Array(bytes.length / 2).map((_, at) => view.getInt16(2 * at, true) / 32768);
}
