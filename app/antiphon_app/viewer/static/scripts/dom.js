export const byId = (id) => document.getElementById(id);

/** Builds `tag.class.class`. Strings become text nodes, never markup; absent children are left out. */
export function make(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const made = document.createElement(tag);
  made.classList.add(...classes.filter(Boolean));
  made.append(...children.filter(Boolean));
  return made;
}

export function coloured(element, stage) {
  element.dataset.stage = stage;
  return element;
}

export function flagged(element, isOver) {
  element.classList.toggle("over", isOver);
  return element;
}

/** Lays elements out along an axis that runs from `first` to `last`. */
export function axis(first, last) {
  const percent = (length) => `${(100 * length) / (last - first)}%`;
  return (element, start, end) => {
    element.style.left = percent(start - first);
    if (end !== undefined) element.style.width = percent(end - start);
    return element;
  };
}

/** Round values between `first` and `last`, at most about `most` of them. */
export function ticks(first, last, most) {
  const rough = (last - first) / Math.max(most, 1);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const from = Math.ceil(first / step);
  return Array.from({ length: Math.floor(last / step) - from + 1 }, (_, index) => (from + index) * step);
}
