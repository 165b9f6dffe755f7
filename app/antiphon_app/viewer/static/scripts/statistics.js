export const PERCENTILES = [50, 95, 99];

/** Numbers in order, without the missing ones. */
export const sorted = (values) => new Float64Array(values.filter((value) => typeof value === "number")).sort();

/** Interpolated between the nearest two, as `antiphon traces` does. */
export function percentile(ordered, rank) {
  if (!ordered.length) return null;
  const at = ((ordered.length - 1) * rank) / 100;
  const [below, above] = [ordered[Math.floor(at)], ordered[Math.ceil(at)]];
  return below + (above - below) * (at % 1);
}

/** Values beyond `last` land in the last bin. */
export function histogram(values, last, bins) {
  const counts = new Array(bins).fill(0);
  for (const value of values) counts[Math.max(0, Math.min(bins - 1, Math.floor((value / last) * bins)))] += 1;
  return counts;
}
