/** Values in the browser's storage. Where that is blocked or full, nothing is kept. */
export class Store {
  /** @param {"localStorage" | "sessionStorage"} area */
  constructor(area, ...scope) {
    this.prefix = `aiui:${scope.join(":")}:`;
    this.storage = attempt(() => window[area]);
  }

  get(key) {
    return attempt(() => JSON.parse(this.storage.getItem(this.prefix + key)));
  }

  set(key, value) {
    attempt(() => {
      if (value === null) this.storage.removeItem(this.prefix + key);
      else this.storage.setItem(this.prefix + key, JSON.stringify(value));
    });
  }

  forget(start) {
    for (const key of Object.keys(this.storage ?? {})) {
      if (key.startsWith(this.prefix + start)) this.storage.removeItem(key);
    }
  }
}

function attempt(action) {
  try {
    return action();
  } catch {
    return undefined;
  }
}
