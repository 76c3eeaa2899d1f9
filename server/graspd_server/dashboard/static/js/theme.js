// Light or dark: the system's choice until the user makes one.

import { useOnEvent } from "./lib.js";

const KEY = "graspd-theme";
const system = matchMedia("(prefers-color-scheme: dark)");
const current = () => localStorage.getItem(KEY) ?? (system.matches ? "dark" : "light");

function apply() {
  document.documentElement.dataset.theme = current();
  dispatchEvent(new Event("themechange"));
}

export function toggleTheme() {
  localStorage.setItem(KEY, current() === "dark" ? "light" : "dark");
  apply();
}

export const useTheme = () => useOnEvent(window, "themechange", current);

/** A colour of the style sheet, for a canvas. */
export function colour(name, opacity = 1) {
  const hex = getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
  return `${hex}${Math.round(255 * opacity)
    .toString(16)
    .padStart(2, "0")}`;
}

system.addEventListener("change", apply);
apply();
