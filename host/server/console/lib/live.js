// Keeps a part of a page up to date.

import { fill, h } from "./dom.js";
import { failure } from "./parts.js";

/** A redraw would close an open list, or lose the text that is being copied. */
function isInUse(element) {
  const selection = getSelection();
  const isSelected = !selection.isCollapsed && element.contains(selection.anchorNode);
  return isSelected || element.querySelector("select:focus, button:active, [aria-busy]") !== null;
}

function redraw(element, content) {
  const [scrollers, buttons] = [".scroll", "button"].map((kind) => () => [...element.querySelectorAll(kind)]);
  const offsets = scrollers().map(({ scrollLeft, scrollTop }) => [scrollLeft, scrollTop]);
  const focused = buttons().indexOf(document.activeElement);
  const label = buttons()[focused]?.ariaLabel;
  fill(element, content);
  scrollers().forEach((scroller, at) => scroller.scrollTo(...(offsets[at] ?? [0, 0])));
  if (label)
    buttons()
      .find((button) => button.ariaLabel === label)
      ?.focus({ preventScroll: true });
}

/** An element that shows `draw(await load())` until `signal` aborts. Its `refresh()` does not wait for the next turn. */
export async function live(signal, load, draw, everyMs = 2000) {
  const [problem, content] = [h("div.stack"), h("div.stack")];
  let shown;
  let latest = 0;
  async function refresh(isPolite = false) {
    const turn = ++latest;
    try {
      const data = await load();
      if (turn !== latest) return;
      fill(problem);
      const text = JSON.stringify(data);
      if (isPolite && (text === shown || isInUse(content))) return;
      shown = text;
      redraw(content, draw(data));
    } catch (error) {
      fill(problem, failure(error));
    }
  }
  async function follow() {
    if (signal.aborted) return;
    if (!document.hidden) await refresh(true);
    setTimeout(follow, everyMs);
  }
  // A server that is slow to answer must not keep the rest of the page from showing.
  await Promise.race([follow(), new Promise((resolve) => setTimeout(resolve, 500))]);
  return Object.assign(h("div.stack.live", {}, problem, content), { refresh: () => refresh() });
}
