import { Values } from "../outbox.js";

export class Store extends Values {
  /** @param {"localStorage" | "sessionStorage"} area */
  constructor(area, ...scope) {
    super(storageOf(area), `aiui:${scope.join(":")}:`);
  }
}

/** Where storage is blocked, even reading the property throws. */
export function storageOf(area) {
  try {
    return window[area];
  } catch {
    return undefined;
  }
}
