// Zoom and search for flamegraph.c. A frame's data-box is "start width depth", where the first two
// are fractions of the whole profile.
"use strict";
const svg = document.documentElement;
const [LEFT, WIDTH, LETTER_WIDTH] = svg.dataset.layout.split(" ").map(Number);
const SLACK = 1e-8;
const byId = (id) => document.getElementById(id);
const allFrames = Array.from(document.querySelectorAll("#frames > g"), (g) => {
  const [start, width, depth] = g.dataset.box.split(" ").map(Number);
  const [title, rect, text] = g.children;
  const name = title.textContent.slice(0, title.textContent.lastIndexOf(" ("));
  return { g, title, rect, text, name, start, end: start + width, depth };
});
const frameOf = new Map(allFrames.map((frame) => [frame.g, frame]));

function fit(name, pixels) {
  const room = Math.floor(pixels / LETTER_WIDTH) - 1;
  const letters = Array.from(name);
  if (letters.length <= room) return name;
  return room < 3 ? "" : letters.slice(0, room - 1).join("") + "\u2026";
}

function zoom(target) {
  const scale = WIDTH / (target.end - target.start);
  for (const frame of allFrames) {
    const start = Math.max(frame.start, target.start);
    const width = Math.min(frame.end, target.end) - start;
    frame.g.classList.toggle("hidden", width <= SLACK);
    frame.g.classList.toggle("caller", frame.depth < target.depth);
    if (width <= SLACK) continue;
    const x = LEFT + (start - target.start) * scale;
    frame.rect.setAttribute("x", x);
    frame.rect.setAttribute("width", width * scale);
    frame.text.setAttribute("x", x + LETTER_WIDTH / 2);
    frame.text.textContent = fit(frame.name, width * scale);
  }
  byId("reset").classList.toggle("hidden", target.depth === 0);
}

// Matches the text itself, or else as a regular expression: names are full of brackets.
function matcher(term) {
  const contains = (name) => name.toLowerCase().includes(term.toLowerCase());
  if (allFrames.some((frame) => contains(frame.name))) return contains;
  try {
    const pattern = new RegExp(term, "i");
    return (name) => pattern.test(name);
  } catch {
    return contains;
  }
}

function search(term) {
  const matches = matcher(term);
  let share = 0;
  let covered = 0; // frames come callers first and left to right, so nested matches count once
  for (const frame of allFrames) {
    const hit = term !== "" && frame.depth > 0 && matches(frame.name);
    frame.g.classList.toggle("match", hit);
    if (hit && frame.end > covered) {
      share += frame.end - Math.max(frame.start, covered);
      covered = frame.end;
    }
  }
  byId("search").textContent = term ? `Matched ${(100 * share).toFixed(1)}%` : "Search";
}

function ask() {
  const term = prompt("Text or regular expression; empty to clear");
  if (term !== null) search(term);
}

function reset() {
  if (allFrames.length) zoom(allFrames[0]);
}

byId("frames").addEventListener("click", (event) => zoom(frameOf.get(event.target.parentNode)));
byId("frames").addEventListener("mouseover", (event) => {
  byId("details").textContent = frameOf.get(event.target.parentNode).title.textContent;
});
byId("search").addEventListener("click", ask);
byId("reset").addEventListener("click", reset);
window.addEventListener("keydown", (event) => {
  if (event.key === "Escape") {
    reset();
    search("");
  } else if (event.key === "/" || (event.key === "f" && (event.ctrlKey || event.metaKey))) {
    event.preventDefault();
    ask();
  }
});
const wanted = new URLSearchParams(location.search).get("s");
if (wanted) search(wanted);
