// The address holds everything that is chosen on the page, after its #.

export const linked = () => new URLSearchParams(location.hash.slice(1));

/** The present address, with `changes`. An empty value is left out. */
export function linkTo(changes, from = linked()) {
  for (const [name, value] of Object.entries(changes)) {
    if (value === "") from.delete(name);
    else from.set(name, value);
  }
  return `#${from}`;
}

export function setLink(values) {
  const hash = linkTo(values, new URLSearchParams());
  if (hash !== (location.hash || "#")) history.replaceState(null, "", hash);
}
