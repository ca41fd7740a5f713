// Colours are variables of style.css. Canvases read them from there, and redraw on a change.
import { createContext } from "preact";
import { useContext, useEffect, useState } from "preact/hooks";
import { recall, remember } from "./storage";

export const Dark = createContext(false);
export const useDark = () => useContext(Dark);

export function colour(name: string): string {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

/** Follows the system until the user chooses. */
export function useThemeChoice(): [boolean, () => void] {
  const [chosen, setChosen] = useState(recall("localStorage", "theme"));
  const [system] = useState(() => matchMedia("(prefers-color-scheme: dark)"));
  const [, setSystemDark] = useState(system.matches);
  useEffect(() => {
    system.onchange = () => setSystemDark(system.matches);
  }, [system]);

  const dark = chosen ? chosen === "dark" : system.matches;
  document.documentElement.dataset.theme = dark ? "dark" : "light";
  const toggle = () => {
    remember("localStorage", "theme", dark ? "light" : "dark");
    setChosen(dark ? "light" : "dark");
  };
  return [dark, toggle];
}

/** A colour `weight` of the way from one "#rrggbb" to another. */
export function mix(from: string, to: string, weight: number): string {
  const channel = (at: number) => {
    const [a, b] = [from, to].map((hex) => parseInt(hex.slice(at, at + 2), 16));
    return Math.round(a + (b - a) * Math.min(Math.max(weight, 0), 1));
  };
  return `rgb(${channel(1)} ${channel(3)} ${channel(5)})`;
}

export function hash(text: string, seed = 0x811c9dc5): number {
  for (let i = 0; i < text.length; i++) seed = Math.imul(seed ^ text.charCodeAt(i), 0x01000193);
  return seed >>> 0;
}
