// UTF-8. QuickJS has neither TextEncoder nor TextDecoder.

// A call can take only so many arguments.
const BYTES_AT_ONCE = 8192;

// A lead byte with its continuation bytes, or any other byte that is not ASCII.
const SEQUENCE = /[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\xf0-\xf4][\x80-\xbf]{3}|[\x80-\xff]/g;

/** @param {string} text */
export function encodeText(text) {
  // This pair of calls leaves one character for each byte of UTF-8.
  const characters = unescape(encodeURIComponent(text.toWellFormed()));
  const bytes = new Uint8Array(characters.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = characters.charCodeAt(at);
  return bytes;
}

/**
 * Bytes that are not UTF-8 become U+FFFD.
 * @param {Uint8Array} bytes
 */
export function decodeText(bytes) {
  const pieces = [];
  for (let at = 0; at < bytes.length; at += BYTES_AT_ONCE) {
    pieces.push(String.fromCharCode(...bytes.subarray(at, at + BYTES_AT_ONCE)));
  }
  return pieces.join("").replace(SEQUENCE, decodeSequence);
}

/** @param {string} sequence One character for each byte. */
function decodeSequence(sequence) {
  try {
    return decodeURIComponent(escape(sequence));
  } catch {
    return "\uFFFD";
  }
}
