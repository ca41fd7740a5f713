// A sandboxed page, such as a report in a ticket's preview, may not touch the browser's storage.
type Area = "localStorage" | "sessionStorage";
const fallback = new Map<string, string | null>();

export function recall(area: Area, key: string): string | null {
  try {
    return window[area].getItem(`lockstep.${key}`);
  } catch {
    return fallback.get(key) ?? null;
  }
}

export function remember(area: Area, key: string, value: string | null) {
  try {
    if (value === null) window[area].removeItem(`lockstep.${key}`);
    else window[area].setItem(`lockstep.${key}`, value);
  } catch {
    fallback.set(key, value);
  }
}
