// Go measures, cuts and orders strings by their UTF-8 bytes. So does this module: inside it, a string holds one byte
// in each character, and is converted only where it enters, leaves, or meets a rule about Unicode.

const NOT_ASCII = /[\u0080-\uffff]/;

export const bufferOf = (bytes: string): Buffer => Buffer.from(bytes, "latin1");

export const toBytes = (text: string): string => (NOT_ASCII.test(text) ? Buffer.from(text).toString("latin1") : text);

export const toText = (bytes: string): string => (NOT_ASCII.test(bytes) ? bufferOf(bytes).toString() : bytes);

/** The bytes of each code point. */
export const runesOf = (bytes: string): string[] => Array.from(toText(bytes), toBytes);

export const hex = (code: number, digits: number): string => code.toString(16).padStart(digits, "0");
